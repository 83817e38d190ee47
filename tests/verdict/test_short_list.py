import pandas as pd
import pytest

import realgain
from realgain.verdict.short_list import adjust_for_short_list


def compared(wins, losses, **rule):
    before = [0] * wins + [1] * losses + [1] * (200 - wins - losses)
    after = [1] * wins + [0] * losses + [1] * (200 - wins - losses)
    frames = (pd.DataFrame({"id": range(200), "passed": scores}) for scores in (before, after))
    return realgain.compare(*frames, **rule)


@pytest.mark.parametrize(
    ("lead", "alone", "among_five"),
    [
        ({"wins": 30, "losses": 5}, "improved", "improved"),
        ({"wins": 18, "losses": 6}, "improved", "trend"),
        ({"wins": 10, "losses": 10, "margin": 0.1}, "no_worse", "no_worse"),
        ({"wins": 10, "losses": 10, "margin": 0.05}, "no_worse", "unproven"),
    ],
)
def test_narrow_pass_does_not_survive_four_rivals(lead, alone, among_five):
    best, rival = compared(**lead), compared(5, 30)
    assert adjust_for_short_list([best])[0].verdict == alone
    assert adjust_for_short_list([best, *[rival] * 4])[0].verdict == among_five
