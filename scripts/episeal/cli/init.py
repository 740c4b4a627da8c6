"""`episeal init`."""

from pathlib import Path
from typing import Annotated

import typer

from episeal.runtime.terminal import show
from episeal.runtime.tuning import tune_process


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to start a project.")] = Path(),
    data: Annotated[
        list[Path] | None,
        typer.Option(
            "--from", exists=True, metavar="PATH", help="Your own recordings, or a folder of them. May be repeated."
        ),
    ] = None,
) -> None:
    """Write a commented recipe, for example recordings or for your own.

    \b
    episeal init my-data                    with example recordings
    episeal init my-data --from /data/raw   for the recordings found there
    """
    tune_process()
    from episeal.cli.starter_recipe import start_project

    show(start_project(folder, data or []))
