"""Which metrics are compared, and the part that each plays in the rule."""

from collections.abc import Collection

from realgain.errors import RealgainError
from realgain.verdict.comparison import Role
from realgain.verdict.results import Results
from realgain.verdict.rule import DEFAULT_GUARDS, DEFAULT_HARD_STOPS, DEFAULT_PRIMARY, Rule
from realgain.verdict.wording import some


def assign_roles(
    a: Results, b: Results, rule: Rule, not_metrics: Collection[str | None]
) -> tuple[dict[str, Role], list[str]]:
    """Each metric's role, the primary first, and a note on each that only one arm has."""
    names = [name for name in {**a.scores, **b.scores} if name not in not_metrics]
    shared = [name for name in names if name in a.scores and name in b.scores]
    primary = rule.primary or _default_primary(a, b, shared)
    require_column(primary, "the primary metric", a, b)
    _require_named(a, b, rule)

    roles: dict[str, Role] = {primary: "primary"}
    for name in (name for name in rule.guards if name in names):
        roles.setdefault(name, "hard_stop" if name in rule.hard_stops else "guard")
    for name in shared:
        roles.setdefault(name, "hard_stop" if name in rule.hard_stops else "other")
    notes = []
    for arm, results in ("baseline", a), ("candidate", b):
        alone = [name for name in names if name in results.scores and name not in shared]
        if alone:
            notes.append(f"Not compared, since only the {arm} has it: {some(alone, 12)}.")
    return roles, notes


def require_column(name: str, purpose: str, *arms: Results) -> None:
    for arm in arms:
        if name not in arm.scores:
            raise RealgainError(
                f'{arm.source} has no scores named "{name}" ({purpose}). '
                f"It has: {some(list(arm.scores), 20) or 'none'}."
            )


def _require_named(a: Results, b: Results, rule: Rule) -> None:
    """A default name may be absent. Any other is a mistake, unless a stop came before it."""
    for name in rule.guards:
        if name not in DEFAULT_GUARDS:
            require_column(name, "a guard", a, a if b.stop else b)
    for name in rule.hard_stops:
        if name not in DEFAULT_HARD_STOPS and not (b.stop and name in a.scores):
            require_column(name, "a hard stop", b)
    for name in rule.lower_is_better:
        if name not in a.scores and name not in b.scores:
            require_column(name, "lower_is_better", a)


def _default_primary(a: Results, b: Results, shared: list[str]) -> str:
    if DEFAULT_PRIMARY in a.scores or DEFAULT_PRIMARY in b.scores:
        return DEFAULT_PRIMARY
    if len(shared) == 1:
        return shared[0]
    if not shared:
        raise RealgainError(
            f"{a.source} ({some(list(a.scores))}) and {b.source} ({some(list(b.scores))}) share "
            "no metric. Give the score column the same name in both."
        )
    raise RealgainError(
        f"{a.source} and {b.source} have several metrics: {some(shared, 20)}. "
        "Name the one that decides, with --metric."
    )
