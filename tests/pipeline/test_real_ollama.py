"""The tiny model proves the protocol. Its answers and verdicts mean nothing."""

import json
import re

import pytest

pytestmark = pytest.mark.xdist_group("ollama")

FACTS = {"Oslo": "4", "Lima": "9", "Riga": "2"}


def small_shop(project):
    for city, days in FACTS.items():
        project.write(f"kb/{city}.md", f"Delivery to {city} takes {days} days.\n")
    rows = [
        {
            "id": city,
            "question": f"Days to {city}?",
            "reference": days,
            "source_urls": [f"{city}.md"],
        }
        for city, days in FACTS.items()
    ]
    project.write_lines("eval/golden.jsonl", [row | {"split": "dev"} for row in rows])
    return ["retrieval.top_k=1", "answerer.prompt=Be brief.", "repeats=2", "concurrency=2"]


def on(ollama, role):
    return [f"{role}=ollama", f"{role}.base_url={ollama.url}", f"{role}.model={ollama.model}"]


def test_run_records_the_digest_and_an_overlong_prompt_is_an_error(project, ollama):
    settings = [*small_shop(project), *on(ollama, "answerer"), *on(ollama, "judge")]
    project.edit("eval/golden.jsonl", "Days to Riga?", "Days to Riga" + ", please" * 900)
    limits = [
        "answerer.num_ctx=512",
        "judge.num_ctx=512",
        "answerer.max_tokens=12",
        "judge.max_tokens=200",
    ]
    only_correctness = ["judge.criteria.faithfulness=null", "judge.criteria.refusal=null"]
    project.init(settings=[*settings, *limits, *only_correctness, "answerer.temperature=1.5"])
    project.experiment()

    first, second = ({row["id"]: row for row in project.rows("baseline", k)} for k in (1, 2))
    assert "num_ctx" in first["Riga"]["error"]
    assert first["Riga"]["correctness"] is None
    assert project.comparison["verdict"] == "invalid"
    answered = [run[city] for run in (first, second) for city in ("Oslo", "Lima")]
    assert len({row["answer"] for row in answered}) == 4
    assert any(isinstance(row["correctness"], bool) for row in answered)
    assert all(row["latency_s"] > 0 for row in answered)
    assert all("@" in row["calls"][0]["model"] and row["tokens"] > 10 for row in answered)


def test_pinned_seed_repeats_exactly_and_dense_retrieval_finds_the_page(project, ollama):
    embedder = [
        f"retrieval.embedder.base_url={ollama.url}",
        f"retrieval.embedder.model={ollama.embedding_model}",
    ]
    pinned = [
        "answerer.seed=7",
        "answerer.temperature=0",
        "answerer.max_tokens=12",
        "concurrency=1",
    ]
    project.init(settings=[*small_shop(project), *on(ollama, "answerer"), *embedder, *pinned])
    project.experiment("retrieval.method=dense")
    first, second = ([row["answer"] for row in project.rows("candidate", k)] for k in (1, 2))
    assert first == second
    assert project.comparison["metrics"]["mrr"]["candidate"] == 1


def test_generation_and_review_run_and_a_rerun_makes_no_call(project, ollama):
    writing = [
        "dataset.generate.questions=1",
        "dataset.generate.types=[factual]",
        "dataset.review=true",
    ]
    project.init(
        settings=[*small_shop(project), *on(ollama, "judge"), *writing, "judge.max_tokens=400"]
    )
    first = project.run("dvc", "repro", "generate")
    assert re.search(r"Generation: [1-9] calls made, 0 errors", first)
    assert re.search(r"Review: [1-9] calls made, 0 errors", first)
    assert all(row["generated"] for row in project.lines("eval/generated.jsonl"))
    assert json.loads(project.read("eval/dataset.json"))["questions"] >= 3
    assert "calls" not in project.run("dvc", "repro", "generate")
