"""`episeal discard` and `episeal confirm`, which settle what a build will not decide on its own."""

from typing import Annotated

import typer

from episeal.cli.usage import DatasetName, dataset_name, explaining
from episeal.runtime.terminal import show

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
    from episeal.release.discarding import discard_records, preview_discarding
    from episeal.storage.results import Results

    with explaining():
        results = Results(dataset_name(name))
        lines = preview_discarding(results, records) if dry_run else discard_records(results, records)
    show("\n  ".join(["This would discard:" if dry_run else "Discarded:", *lines]))


def confirm(name: DatasetName, records: Records) -> None:
    """State that the episode numbers at which a build stopped are right for the sources as they are now.

    It settles the recipe's numbers, and the sheet's rows that have no fingerprint.
    """
    from episeal.model.findings import some
    from episeal.storage.decisions import confirm_numbers
    from episeal.storage.results import Results

    with explaining():
        confirmed = confirm_numbers(Results(dataset_name(name)), records)
    show(f"Confirmed the decisions on {some(confirmed)}. Run the build again.")
