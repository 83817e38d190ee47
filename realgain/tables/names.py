"""What people and tools call the columns that golden sets and results share, folded."""


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


USUAL_NAMES = {
    "id": _names(
        "id question_id query_id qid sample_id example_id instance_id task_id test_id case_id "
        "item_id no # номер ид идентификатор"
    ),
    "question": _names("question input query user_input question_text вопрос запрос текст_вопроса"),
    "reference": _names(
        "reference reference_answer expected_output expected_answer expected_response expected "
        "ground_truth ground_truth_answer groundtruth truth gold gold_answer golden_answer "
        "correct_answer answer_true true_answer ideal ideal_answer target "
        "эталон эталонный_ответ правильный_ответ ожидаемый_ответ верный_ответ"
    ),
    "answer": _names("answer response output actual_output completion prediction ответ"),
    "contexts": _names("contexts retrieved_contexts retrieval_context context"),
    "private": _names("private is_private confidential конфиденциально"),
}
ROW_NUMBERS = ("no", "#", "номер")
