"""`episeal preview`."""

from typing import Annotated

import typer

from episeal.cli.usage import DatasetName, RecipePath
from episeal.runtime.terminal import show
from episeal.runtime.tuning import tune_process

EpisodeId = Annotated[
    str | None,
    typer.Argument(metavar="EPISODE_ID", help="An id such as monday#3, or a record's. By default, the first."),
]


def preview(name: DatasetName, episode: EpisodeId = None, configfile: RecipePath = None) -> None:
    """Take one episode through the recipe, without a build.

    It writes results/NAME/preview.html, which shows the pictures and values before and after, and the kept frames.
    The exit status is 1 if the page names a fault, and 2 if no page could be made.

    \b
    episeal preview kitchen
    episeal preview kitchen monday#3
    """
    tune_process()  # as in a job, so that formulas give a job's bits
    from episeal.preview.page import write_preview

    told, has_faults = write_preview(name, episode, configfile)
    show(told)
    raise typer.Exit(int(has_faults))
