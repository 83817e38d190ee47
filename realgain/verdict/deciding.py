"""The rule itself: figures in, checks and a verdict out."""

from dataclasses import dataclass

from realgain.stats.significance import MIN_CLUSTERS, ROUNDING, SUGGESTIVE_P
from realgain.verdict.comparison import (
    PASSING,
    Check,
    CorrectedGain,
    Kind,
    MetricComparison,
    Range,
    Slice,
    Verdict,
)
from realgain.verdict.rule import Rule
from realgain.verdict.wording import amount, change, count

# An 80% interval for one guard. Guards that move share it, or each would add false alarms.
GUARD_P = 0.2
NOT_INTERLEAVED = "the arms were not measured interleaved, and latency drifts between sittings"


@dataclass(frozen=True)
class Evidence:
    primary: str
    metrics: dict[str, MetricComparison]
    slices: list[Slice]
    correction: CorrectedGain | None
    hard_stops: list[Check]
    stopped: bool
    interleaved: bool


@dataclass(frozen=True)
class Decision:
    verdict: Verdict
    checks: list[Check]
    reason: str = ""


def decide(evidence: Evidence, rule: Rule) -> Decision:
    """Apply the rule to arms that are comparable."""
    metric, correction = evidence.metrics[evidence.primary], evidence.correction
    if metric.delta is None or metric.interval is None:
        reason = f"Fewer than two questions have a {evidence.primary} score in both arms."
        return Decision("invalid", evidence.hard_stops, reason)
    if correction and correction.decides:
        # The runs' spread and the sign test are the judge's, so the interval decides alone.
        metric = metric.model_copy(update={"spread": None, "kind": correction.kind})
        rule = rule.model_copy(update={"preset": "default"})
    verdict, checks = _primary(evidence, metric, rule)
    reason = _withheld(evidence, metric, rule, verdict)
    if reason and verdict in ("worse", *PASSING):
        verdict = _undecided(rule, leaning=verdict != "no_worse")
        if not _withheld(evidence, metric, rule, "no_worse") and _passed(checks, "margin"):
            verdict, reason = "no_worse", ""
    vetoes = [
        *(
            _guard(name, m, evidence, rule)
            for name, m in evidence.metrics.items()
            if m.role == "guard"
        ),
        *(
            _risk_slice(s, s.threshold, evidence)
            for s in evidence.slices
            if s.threshold is not None
        ),
    ]
    if correction and not correction.decides:
        vetoes.append(_judge(correction, metric, rule, verdict))
    vetoed = verdict in PASSING and not evidence.stopped and _any_failed(vetoes)
    if verdict != "worse" and (vetoed or _any_failed(evidence.hard_stops)):
        verdict = "blocked"
    elif verdict != "worse" and evidence.stopped:
        verdict = "stopped"
    return Decision(verdict, checks + vetoes + evidence.hard_stops, reason)


def _primary(
    evidence: Evidence, metric: MetricComparison, rule: Rule
) -> tuple[Verdict, list[Check]]:
    """The verdict on the primary metric alone."""
    gain = _gain(metric.delta, metric)
    low, high = _gains(metric.interval, metric)
    textbook = rule.preset == "simple" and metric.bootstrap_interval is not None
    suggestive = metric.p is not None and metric.p < SUGGESTIVE_P
    past_spread = _exceeds(abs(gain), metric.spread or 0)
    if textbook:
        past_chance = _textbook_significant(metric)
    else:
        by_p = bool(metric.spread) and metric.kind == "pass_fail" and metric.statistic == "mean"
        past_chance = low > 0 or high < 0 or (by_p and suggestive)
    real = past_spread and past_chance

    findings: list[Check] = []

    def check(name: str, passed: bool, holds: str, fails: str) -> None:
        text = holds if passed else fails
        findings.append(
            Check.model_validate(
                {"name": name, "subject": evidence.primary, "passed": passed, "text": text}
            )
        )

    loss = "the loss is " if gain < 0 else ""
    if metric.spread:
        spread = f"the baseline's spread ({amount(metric.spread, metric.kind)})"
        check("spread", past_spread, f"{loss}larger than {spread}", f"within {spread}")
    how = "" if low > 0 or high < 0 or textbook else f" (p < {SUGGESTIVE_P})"
    check("chance", past_chance, f"{loss}beyond chance{how}", "could be chance")
    if rule.min_effect is not None:
        bar = f"the minimal effect ({amount(rule.min_effect, metric.kind)})"
        check("min_effect", low > rule.min_effect, f"clears {bar}", f"may be under {bar}")
    if rule.margin is not None:
        bar = f"the margin ({amount(rule.margin, metric.kind)})"
        check(
            "margin", low > -rule.margin, f"any loss is within {bar}", f"may lose more than {bar}"
        )

    beyond_margin = high < -(rule.margin or 0)
    if evidence.stopped:
        worse = beyond_margin
    else:
        worse = real and gain < 0 and (beyond_margin or not rule.margin)
    if worse:
        return "worse", findings
    if real and gain > 0 and (rule.min_effect is None or low > rule.min_effect):
        return "improved", findings
    if _passed(findings, "margin"):
        return "no_worse", findings
    return _undecided(rule, past_chance or (past_spread if metric.spread else suggestive)), findings


def _undecided(rule: Rule, leaning: bool) -> Verdict:
    if rule.margin is not None or rule.min_effect is not None:
        return "unproven"
    return "trend" if leaning else "noise"


def _textbook_significant(metric: MetricComparison) -> bool:
    low, high = _gains(metric.bootstrap_interval, metric)
    # With unequal repeats, more questions move one way than the other even with no change.
    even = len(metric.baseline_arm.runs) == len(metric.candidate_arm.runs)
    agrees = (metric.better - metric.worse) * _gain(metric.delta, metric) > 0
    by_signs = even and agrees and metric.sign_p is not None and metric.sign_p < SUGGESTIVE_P
    return low > 0 or high < 0 or by_signs


def _withheld(evidence: Evidence, metric: MetricComparison, rule: Rule, verdict: Verdict) -> str:
    """Why no firm verdict can be given, whatever the figures say."""
    if metric.kind == "latency" and not evidence.interleaved:
        return f"{evidence.primary} cannot decide: {NOT_INTERLEAVED}."
    if rule.preset == "simple":
        return ""
    unit = "question" if metric.clusters == metric.questions else "cluster"
    if metric.clusters < MIN_CLUSTERS:
        return (
            f"With {count(metric.clusters, unit)} no result can pass: a verdict needs at least "
            f"{MIN_CLUSTERS}, and a useful one many more."
        )
    if 0 < metric.differing_clusters < MIN_CLUSTERS and verdict != "no_worse":
        return (
            f"The arms differ on only {count(metric.differing_clusters, unit)}, and a general "
            f"verdict needs {MIN_CLUSTERS}. Judge it by the questions that got better and worse."
        )
    return ""


def _guard(name: str, metric: MetricComparison, evidence: Evidence, rule: Rule) -> Check:
    passed: bool | None = True
    text, drop = f"{name} holds", -_gain(metric.delta, metric)
    if metric.delta is None:
        passed, text = None, f"{name} was not checked: no question has it in both arms"
    elif metric.kind == "latency" and not evidence.interleaved:
        passed, text = None, f"{name} was not checked: {NOT_INTERLEAVED}"
    elif drop > 0:
        moving = sum(
            m.role == "guard" and m.better + m.worse > 0 for m in evidence.metrics.values()
        )
        p = 1.0 if metric.interval_p is None else metric.interval_p
        sure = rule.preset == "simple" or p < GUARD_P / max(moving, 1)
        passed = not (sure and _exceeds(drop, metric.spread or 0))
        moved = change(metric.delta, metric.kind)
        text = f"{name} dips ({moved}), within noise" if passed else f"{name} got worse ({moved})"
    return Check(name="guard", subject=name, passed=passed, text=text)


def _risk_slice(part: Slice, threshold: float, evidence: Evidence) -> Check:
    metric, subject = evidence.metrics[evidence.primary], f"{part.field}:{part.value}"
    if part.delta is None:
        text = f"risk slice {subject} has no question scored in both arms"
        return Check(
            name="slice", subject=subject, passed=None if evidence.stopped else False, text=text
        )
    passed = not _exceeds(-_gain(part.delta, metric), threshold)
    text = (
        f"risk slice {subject} {change(part.delta, metric.kind)} on "
        f"{count(part.questions, 'question')} (may lose {amount(threshold, metric.kind)})"
    )
    return Check(name="slice", subject=subject, passed=passed, text=text)


def _judge(
    correction: CorrectedGain, metric: MetricComparison, rule: Rule, verdict: Verdict
) -> Check:
    bar = -(rule.margin or 0) if verdict == "no_worse" else rule.min_effect or 0
    favours = _gains(correction.bias_interval, metric)[0] > 0
    proven = _gains(correction.interval, metric)[0] > bar
    kind: Kind = correction.kind
    text = "labels do not show the judge favouring the candidate"
    if favours:
        text = (
            f"the judge favours the candidate by {amount(correction.bias, kind)}, "
            f"{'but the corrected gain stands' if proven else 'and the corrected gain is unproven'}"
        )
    return Check(name="judge", subject=correction.column, passed=proven or not favours, text=text)


def _gain(delta: float | None, metric: MetricComparison) -> float:
    return (delta or 0.0) * (-1 if metric.lower_is_better else 1)


def _gains(interval: Range | None, metric: MetricComparison) -> Range:
    """An interval turned so that up is better; a missing one rules nothing out."""
    low, high = interval or (-float("inf"), float("inf"))
    return (-high, -low) if metric.lower_is_better else (low, high)


def _exceeds(value: float, bar: float) -> bool:
    return value > bar * (1 + ROUNDING)


def _passed(checks: list[Check], name: str) -> bool:
    return any(check.passed for check in checks if check.name == name)


def _any_failed(checks: list[Check]) -> bool:
    return any(check.passed is False for check in checks)
