import random
import time

import pytest

from realgain.dataset.duplicates import near_duplicates
from realgain.dataset.question import Question


def groups(*texts, reference=""):
    return near_duplicates([Question(str(i), text, reference) for i, text in enumerate(texts)])


@pytest.mark.parametrize(
    "pair",
    [
        ("How much is delivery to Kazan?", "how much is the delivery to kazan"),
        ("Сколько стоит доставка в Казань?", "Подскажите, доставка в Казань сколько стоит?"),
        ("Which kettles are in stock?", "What kettle is in stock?"),
        ("运费是多少？", "请问，运费多少"),
    ],
)
def test_rewordings_are_grouped(pair):
    assert groups(*pair) == [["0", "1"]]


@pytest.mark.parametrize(
    "pair",
    [
        ("How much is courier delivery to Kazan?", "How much is courier delivery to Omsk?"),
        ("how much is courier delivery to kazan", "how much is courier delivery to omsk"),
        ("How heavy is the K2?", "How heavy is the K3?"),
        (
            "How long does the K2 kettle take to boil?",
            "How long does the K2 Pro kettle take to boil?",
        ),
        ("Price for 1.5 kg?", "Price for 15 kg?"),
        ("Price from Kazan to Omsk?", "Price from Omsk to Kazan?"),
        ("When was it built?", "Where was it built?"),
        ("Which items can be returned?", "Which items can't be returned?"),
        ("Is size S in stock?", "Is size M in stock?"),
        ("Is there a C++ client?", "Is there a C# client?"),
        ("到上海的运费是多少？", "到北京的运费是多少？"),
    ],
)
def test_a_different_number_name_or_sense_is_another_question(pair):
    assert groups(*pair, reference="the same") == []


def test_an_added_word_needs_the_same_reference_and_no_rival():
    base = "How long does courier delivery take"
    assert groups(base, f"{base} usually", reference="3 days") == [["0", "1"]]
    assert groups(base, f"{base} in kazan", f"{base} in omsk", reference="3 days") == []
    assert near_duplicates([Question("a", base, "3"), Question("b", f"{base} abroad", "9")]) == []


def test_another_history_is_another_question():
    def after(id, turn):
        return Question(id, "How much is it?", history=[{"role": "user", "content": turn}])

    assert near_duplicates([after("a", "K2"), after("b", "K3"), after("c", "k2")]) == [["a", "c"]]


def test_twenty_thousand_templated_questions_in_any_order():
    questions = [
        Question(f"q{i:05}", f"How much does courier delivery of {i % 19_990} kg cost?")
        for i in range(20_000)
    ]
    random.Random(0).shuffle(questions)
    started = time.process_time()
    assert near_duplicates(questions) == [[f"q{i:05}", f"q{i + 19_990}"] for i in range(10)]
    assert time.process_time() - started < 15
