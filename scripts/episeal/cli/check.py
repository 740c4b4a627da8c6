"""`episeal check`."""

import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from episeal.cli.usage import AsJson
from episeal.runtime.terminal import show
from episeal.runtime.tuning import tune_process


def check(
    path: Annotated[Path, typer.Argument(help="The folder of a LeRobot dataset or a sealed release.")],
    full: Annotated[bool, typer.Option("--full", help="Decode every frame, not three of each episode.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check any LeRobot dataset or sealed release.

    The exit status is 0 without faults, 1 with faults, and 2 for wrong usage.

    \b
    episeal check results/kitchen/release
    episeal check downloads/their-dataset --full --json
    """
    tune_process()
    from episeal.release.verification import check as check_folder
    from episeal.runtime.parallel import usable_cores

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    verdict = check_folder(path, full=full, threads=usable_cores())
    show(json.dumps(verdict.as_json(), indent=2) if as_json else verdict)
    raise typer.Exit(0 if verdict.is_sound else 1)
