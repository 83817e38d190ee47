"""The result of a comparison: everything that a report shows, and the shape of its JSON."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from realgain.verdict.rule import Rule

Verdict = Literal[
    "invalid", "worse", "blocked", "stopped", "improved", "no_worse", "unproven", "trend", "noise"
]
PASSING: tuple[Verdict, ...] = ("improved", "no_worse")
Kind = Literal["pass_fail", "rating", "continuous", "latency", "cost", "tokens"]
# Amounts spent are also given as ratios.
SPENT: tuple[Kind, ...] = ("latency", "cost", "tokens")
Role = Literal["primary", "guard", "hard_stop", "other"]
Range = tuple[float, float]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class ArmScore(_Record):
    """One arm on one metric. Its interval is Wilson's for pass/fail."""

    interval: Range | None = None
    runs: list[float] = []
    trials: int = 0
    lost: int = 0
    median: float | None = None
    p95: float | None = None


class MetricComparison(_Record):
    """Differences are candidate − baseline; `better` and `worse` follow the metric's direction.

    The figures are None when no question has a score in both arms.
    """

    baseline: float | None = None
    candidate: float | None = None
    delta: float | None = None
    spread: float | None = None
    interval: Range | None = None
    p: float | None = None
    better: int = 0
    worse: int = 0
    lost: int = 0
    sign_p: float | None = None
    t_interval: Range | None = None
    bootstrap_interval: Range | None = None
    hierarchical_interval: Range | None = None
    # One minus the level at which `interval` touches 0. Guards are judged by it.
    interval_p: float | None = None
    ratio: float | None = None
    ratio_interval: Range | None = None
    role: Role
    kind: Kind
    statistic: str = "mean"
    lower_is_better: bool
    questions: int = 0
    clusters: int = 0
    differing_clusters: int = 0
    baseline_arm: ArmScore
    candidate_arm: ArmScore


class Arm(_Record):
    """`flaky` lists the questions whose primary score changes between repeats."""

    source: str
    repeats: int
    measured: Range | None = None
    flaky_share: float | None = None
    flaky: list[str] = []


class Slice(_Record):
    """The primary metric on part of the set. Without a `threshold` it is only a hint."""

    field: str
    value: str
    questions: int
    baseline: float | None = None
    candidate: float | None = None
    delta: float | None = None
    baseline_interval: Range | None = None
    candidate_interval: Range | None = None
    threshold: float | None = None


class Check(_Record):
    """One condition of the rule. `passed` is None where it could not be applied."""

    name: Literal[
        "spread", "chance", "min_effect", "margin", "guard", "hard_stop", "slice", "judge"
    ]
    subject: str
    passed: bool | None
    text: str


class CorrectedGain(_Record):
    """The gain by people's labels, in their scale, beside the judge's own."""

    column: str
    kind: Kind
    labelled: int
    decides: bool
    weight: float
    delta: float
    interval: Range
    p: float
    judge_delta: float
    judge_interval: Range
    judge_p: float
    bias: float
    bias_interval: Range


class EarlyStop(_Record):
    repeat: int
    questions: int
    planned_repeats: int
    planned_questions: int


class Comparison(_Record):
    """A verdict with its evidence. `reason` explains a verdict that the checks do not."""

    verdict: Verdict
    primary: str
    questions: int
    clusters: int
    metrics: dict[str, MetricComparison]
    reason: str = ""
    checks: list[Check]
    rule: Rule
    # The field that groups the questions, or None when each stands alone.
    cluster: str | None
    dataset_sha: str | None
    interleaved: bool
    baseline: Arm
    candidate: Arm
    better_ids: list[str]
    worse_ids: list[str]
    lost_ids: list[str]
    slices: list[Slice]
    correction: CorrectedGain | None = None
    stop: EarlyStop | None = None
    # At 80% power: the smallest gain that this set shows, and the set that would settle this one.
    detectable_gain: float | None = None
    questions_needed: int | None = None
    notes: list[str]

    @property
    def passed(self) -> bool:
        """Whether a gate should let the candidate through."""
        return self.verdict in PASSING

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Comparison":
        return cls.model_validate(stored)

    def __str__(self) -> str:
        from realgain.verdict.claim import claim

        return "\n".join(claim(self).lines())

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        from realgain.verdict.notebook import as_html

        return as_html(self)
