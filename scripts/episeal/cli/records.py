"""`episeal discard`, `follow` and `confirm`, which settle what a build will not decide on its own."""

from typing import Annotated

import typer

from episeal.cli.usage import DatasetName
from episeal.runtime.terminal import show
from episeal.storage.results import Results

Records = Annotated[list[str], typer.Argument(metavar="RECORD...", help="Record ids, or globs of them in quotes.")]


def discard(
    name: DatasetName,
    records: Records,
    dry_run: Annotated[bool, typer.Option("--dry-run", "-n", help="Only list the records.")] = False,
) -> None:
    """Remove records for good, even if their sources are gone. The next `prune` frees their files.

    \b
    episeal discard kitchen monday "week1/*"
    """
    from episeal.release.discarding import discard_records

    lines = discard_records(Results(name), records, dry_run=dry_run)
    show("\n  ".join(["This would discard:" if dry_run else "Discarded:", *lines]))


def follow(name: DatasetName) -> None:
    """Move the review sheet's rows after their episodes, once a build has stopped because those were renumbered."""
    from episeal.review.settling import follow_episodes

    sheet = follow_episodes(Results(name))
    show(f"Corrected {sheet}. Run the build again.")


def confirm(name: DatasetName, records: Records) -> None:
    """State that the decisions at which a build stopped are right for the sources as they are now.

    It also renews the fingerprints in those rows of the review sheet.
    """
    from episeal.model.findings import some
    from episeal.review.settling import confirm_numbers

    confirmed = confirm_numbers(Results(name), records)
    show(f"Confirmed the decisions on {some(confirmed)}. Run the build again.")
