"""Runs one repeat of both arms, and writes its results."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from realgain.assistant.http_app import HttpApp
from realgain.dataset.golden import question_hash
from realgain.digest import digest
from realgain.errors import RealgainError
from realgain.experiment.questions.question_set import QuestionSet
from realgain.experiment.running import run_files
from realgain.experiment.running.contexts import retrieve
from realgain.experiment.running.drift import start_again
from realgain.experiment.running.failures import Failures
from realgain.experiment.running.judge_trials import JudgeTrials, judge_items
from realgain.experiment.running.run_files import RunWriter, Trial
from realgain.experiment.running.session import Session
from realgain.experiment.running.trials import AssistantTrials, Trials
from realgain.experiment.workspace.project import ARMS, RUNS, Project
from realgain.models.forecast import Forecast

logger = logging.getLogger(__name__)

# A smaller set is cheap, and always gets every run.
FEWEST_TO_STOP_EARLY = 200
_MOST_FORECAST = 150


async def run_repeat(project: Project, repeat: int) -> None:
    async with Session.load(project) as session:
        runner = await Runner.prepare(session, QuestionSet.load(project), project.root / RUNS)
        if repeat == 1:
            await runner.announce()
        await runner.run(repeat)


@dataclass(frozen=True, slots=True)
class _Job:
    arm: str
    place: int
    only: str | None = None


@dataclass(frozen=True)
class Runner:
    session: Session
    dataset: QuestionSet
    trials: dict[str, Trials]
    ids: list[str]
    sha: str
    runs: Path

    @classmethod
    async def prepare(cls, session: Session, dataset: QuestionSet, runs: Path) -> Self:
        arms = session.plan.arms
        trials: dict[str, Trials] = {}
        if session.plan.kind == "judge":
            items = await judge_items(session, dataset)
            trials |= {name: JudgeTrials(session, arm, items) for name, arm in arms.items()}
            sha = digest([(item.case, item.criterion, item.label) for item in items])
            return cls(session, dataset, trials, [item.question.id for item in items], sha, runs)
        for name, arm in arms.items():
            retrieved = await retrieve(session, arm, dataset.questions)
            trials[name] = AssistantTrials(session, arm, dataset, retrieved)
        ids = [question.id for question in dataset.questions]
        return cls(session, dataset, trials, ids, dataset.sha, runs)

    async def announce(self) -> None:
        """Before the first call: what all the repeats need, and whether they can have it."""
        plan = self.session.plan
        places = range(0, len(self.ids), math.ceil(len(self.ids) / _MOST_FORECAST))
        forecast = Forecast(self.session.store)
        for arm in self._arms:
            for repeat in range(1, plan.repeats + 1):
                for place in places:
                    await self.trials[arm].run(forecast, place, repeat)
        apps = [line.endpoint for line in forecast.needs if isinstance(line.endpoint, HttpApp)]
        if len({app.version for app in apps}) > len({app.url for app in apps}):
            raise RealgainError(
                f"Both arms need answers from {apps[0].url}, which can serve only one version. "
                f"{start_again(apps[0])}"
            )
        title = "If it does not stop early" if self._may_stop else "In all"
        await self.session.announce(title, forecast, len(self.ids) / len(places))
        if plan.split != "holdout":
            seen = sorted({question_hash(question) for question in self.dataset.questions})
            self.session.project.ledger.add("exposed", seen, once=self.dataset.sha)

    @property
    def _arms(self) -> tuple[str, ...]:
        """Where nothing differs, the baseline's trials are the candidate's too."""
        return ARMS[:1] if self.session.plan.kind == "baseline" else ARMS

    @property
    def _may_stop(self) -> bool:
        return self.session.plan.early_stop is not None and len(self.ids) >= FEWEST_TO_STOP_EARLY

    async def run(self, repeat: int) -> None:
        plan = self.session.plan
        calls = Failures(self.session, f"failed calls {digest(plan.sha, self.sha)}")
        if repeat == 1:
            stop = await self._find_stop(calls)
        else:
            stop = run_files.read_config(self.runs / "candidate" / str(repeat - 1))["stop"]
            calls.recall()
        writers = {arm: RunWriter(self.session.store, plan.slice_fields) for arm in ARMS}
        kept: dict[str, dict[int, Trial]] = {arm: {} for arm in ARMS}

        async def do(job: _Job) -> None:
            row, key = await self.trials[job.arm].run(calls, job.place, repeat, job.only)
            kept[job.arm][job.place] = writers[job.arm].trial(row, key)

        title = f"Repeat {repeat} of {plan.repeats}"
        if self._may_stop:
            title += ", from the store" if stop else ", the candidate's other metrics"
        with self._baseline_lock(repeat):
            await self.session.work(title, self._jobs(repeat, stop), do)

        if plan.kind == "baseline":
            kept["candidate"], writers["candidate"] = kept["baseline"], writers["baseline"]
        for arm in ARMS:
            trials = {self.ids[place]: kept[arm][place] for place in sorted(kept[arm])}
            config = self._config(arm, repeat) | {"stop": stop if arm == "candidate" else None}
            writers[arm].write(self.runs / arm / str(repeat), trials, config)

    async def _find_stop(self, calls: Failures) -> dict[str, int] | None:
        """Go through the looks of every repeat. Each stage then finds those replies stored."""
        plan = self.session.plan
        if not (plan.early_stop and self._may_stop):
            return None
        from realgain.experiment.running.looks import Looks

        looks = Looks(self.session, calls, plan.early_stop, self.dataset.questions)
        with ExitStack() as locks:
            for repeat in range(1, plan.repeats + 1):
                locks.enter_context(self._baseline_lock(repeat))
            target = await looks.run_baseline(self.trials["baseline"])
        stop = await looks.run_candidate(self.trials["candidate"], target)
        calls.keep()
        if stop:
            logger.info("A win has become unlikely, so the candidate gets no more calls.")
        return asdict(stop) if stop else None

    def _jobs(self, repeat: int, stop: dict[str, int] | None) -> list[_Job]:
        places: Sequence[int] = range(len(self.ids))
        rule = self.session.plan.early_stop
        if not (stop and rule):
            # The arms take turns, so that both meet the same server at the same time.
            return [_Job(arm, place) for place in places for arm in self._arms]
        baseline = [_Job("baseline", place) for place in places]
        if repeat > stop["repeat"]:
            return baseline
        if repeat == stop["repeat"]:
            from realgain.experiment.running.looks import asking_order

            places = asking_order(self.dataset.questions)[: stop["questions"]]
        return baseline + [_Job("candidate", place, rule.primary) for place in places]

    @contextmanager
    def _baseline_lock(self, repeat: int) -> Iterator[None]:
        """Queued experiments take turns at a baseline that is not stored, to pay for it once."""
        name = f"baseline {digest(self.session.plan.baseline.identity(), self.sha, repeat)}"
        store = self.session.store
        with FileLock(self.session.project.state / "locks" / name) as lock:
            if store.note(name):
                lock.release()
            yield
            store.keep_notes([(name, True)])

    def _config(self, name: str, repeat: int) -> dict[str, object]:
        plan = self.session.plan
        arm = plan.arms[name]
        return {
            "dataset_sha": self.sha,
            "repeat": repeat,
            "experiment": plan.id,
            "attempt": plan.attempt,
            "inputs_sha": self.dataset.inputs_sha(plan.sha),
            "arm": arm.model_dump(mode="json"),
            "scales": plan.scales,
            "serving": self.session.drift.serving(arm.endpoints.values()),
        }
