"""`episeal push`."""

from typing import Annotated

import typer

from episeal.cli.usage import DatasetName, RecipePath, dataset_name, explaining


def push(
    name: DatasetName,
    to: Annotated[
        str | None,
        typer.Option(metavar="URL", help="An hf://, s3:// or gs:// URL. By default, its repo_id on the Hub."),
    ] = None,
    public: Annotated[bool, typer.Option("--public", help="Make the Hub repository public, with its history.")] = False,
    export: Annotated[str | None, typer.Option(metavar="FORMAT", help="Send this export of the release.")] = None,
    release: Annotated[str | None, typer.Option(metavar="ID", help="An id or tag, if not the current release.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", "-n", help="Say what would be sent and removed.")] = False,
    configfile: RecipePath = None,
) -> None:
    """Send a sealed release to the Hugging Face Hub or to a bucket. If it is interrupted, run it again.

    \b
    episeal push kitchen --dry-run
    episeal push kitchen --to s3://datasets/kitchen
    episeal push kitchen --export lerobot-v2.1 --to hf://datasets/my-lab/kitchen-v21 --public
    """
    from episeal.model.findings import UserError
    from episeal.remote.address import parse_address
    from episeal.remote.push import own_repository, pusher
    from episeal.remote.sealed import open_sealed

    with explaining():
        if to is not None and configfile:
            raise UserError("--configfile only gives the `repo_id`, which --to replaces. Leave one of them out.")
        if export and to is None:
            raise UserError(
                "An export would replace the release in the dataset's repository. Give it its own with --to."
            )
        try:
            address = None if to is None else parse_address(to)
        except UserError as error:
            raise UserError(f"--to: {error}") from error
        sealed = open_sealed(name := dataset_name(name), release, export)
        address = address or own_repository(name, sealed, configfile)
        job, what = pusher(sealed, address, public=public), f"{name} {export or 'release'} {sealed.id}"
        if dry_run:
            print(f"A push of {what} to {address} would:", *job.describe(), sep="\n  ")
        else:
            print(f"Pushed and verified {what}: {job.run()}.")
