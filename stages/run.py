"""Retrieve, answer and judge one repeat of both arms."""

import asyncio
import sys

from realgain.cli.entry import run
from realgain.experiment.project import RUNS
from realgain.experiment.question_set import QuestionSet
from realgain.experiment.runner import Runner
from realgain.experiment.session import Session


async def main(repeat: int) -> None:
    async with Session.load() as session:
        project = session.project
        runner = await Runner.prepare(session, QuestionSet.load(project), project.root / RUNS)
        if repeat == 1:
            await runner.announce()
        await runner.run(repeat)


if __name__ == "__main__":
    run(lambda: asyncio.run(main(int(sys.argv[1]))))
