"""Read, extend and split the golden set."""

import asyncio

from realgain.cli.entry import run, say
from realgain.experiment.preparation import prepare_questions
from realgain.experiment.session import Session
from realgain.experiment.set_summary import summary_lines


async def main() -> None:
    async with Session.load() as session:
        say(*summary_lines(await prepare_questions(session)))


if __name__ == "__main__":
    run(lambda: asyncio.run(main()))
