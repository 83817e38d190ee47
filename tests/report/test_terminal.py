import numpy as np

from realgain.report.terminal import show
from tests.verdict.arms import arm, flips, on_flips, verdict_of


def test_the_claim_is_complete(capsys):
    fields = {"cluster": [str(row % 20) for row in range(60)], "type": ["fact", "table"] * 30}
    show(on_flips(7, 3, 50, fields, min_effect=0.02), "chunking=headings")
    printed = capsys.readouterr().out
    for part in (
        "UNPROVEN: chunking=headings",
        "+6.7 pp = 4 of 60 questions   7 better, 3 worse",
        "p = 0.34, over 20 clusters",
        "60 questions (30 fact, 30 table), 1 run per arm; mean over questions",
        "minimal effect 2.0 pp",
        "Slices are hints",
    ):
        assert part in printed


def test_a_margin_comes_with_the_cost_and_latency_saved(capsys):
    spent, (a, b) = np.linspace(1, 2, 200), flips(3, 3, 194)
    a, b = arm(a, cost_usd=spent, latency_s=spent), arm(b, cost_usd=spent / 4, latency_s=spent / 2)
    show(verdict_of(a, b, margin=0.05))
    printed = capsys.readouterr().out
    assert printed.startswith("NO WORSE")
    assert "×0.25" in printed
    assert "×0.50" in printed


def test_users_text_is_neither_markup_nor_an_escape_sequence(capsys):
    hostile = "[/bold] :smile: \x1b[2J"
    show(on_flips(7, 3, 50, {"type": [hostile, "b"] * 30}), hostile)
    printed = capsys.readouterr().out
    assert printed.count("[/bold] :smile:") == 3
    assert "\x1b" not in printed


def test_hundreds_of_slices_still_fit_one_screen(capsys):
    show(on_flips(300, 100, 600, {"category": [str(row % 300) for row in range(1000)]}))
    assert len(capsys.readouterr().out.splitlines()) <= 25
