"""`episeal push`."""

from typing import Annotated

import typer

from episeal.cli.usage import DatasetName, RecipePath
from episeal.locations import DEFAULT_RECIPE
from episeal.runtime.terminal import show, warn
from episeal.storage.results import Results


def push(
    name: DatasetName,
    to: Annotated[
        str | None,
        typer.Option(metavar="URL", help="An hf://, s3:// or gs:// URL. By default, its repo_id on the Hub."),
    ] = None,
    public: Annotated[bool, typer.Option("--public", help="Make the Hub repository public.")] = False,
    with_history: Annotated[bool, typer.Option("--with-history", help="Make earlier pushes public too.")] = False,
    export: Annotated[str | None, typer.Option(metavar="FORMAT", help="Send this export of the release.")] = None,
    release: Annotated[str | None, typer.Option(metavar="ID", help="An id or tag, if not the current release.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace another dataset or format there.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace or remove files of other people.")] = False,
    keep: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Leave this added file or folder.")] = None,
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
    from episeal.remote.ownership import Permissions
    from episeal.remote.push import own_repository, pusher
    from episeal.remote.readiness import disclosure, require_current
    from episeal.remote.sealed import open_sealed

    if to is not None and release is not None and configfile:
        raise UserError("With --to and --release, --configfile says nothing. Leave it out.")
    if with_history and not public:
        raise UserError("--with-history goes with --public. Add that, or leave it out.")
    if export and to is None:
        raise UserError("An export would replace the release in the dataset's repository. Give it its own with --to.")
    try:
        address = None if to is None else parse_address(to)
    except UserError as error:
        raise UserError(f"--to: {error}") from error
    sealed = open_sealed(name, release, export)
    if told := disclosure(sealed):
        warn(told)
    address = address or own_repository(name, sealed, configfile)
    if export and address.is_hub and address.repo == sealed.manifest.repo_id and not replace:
        raise UserError(f"{address} is the repository of the release. Give the export its own, or add --replace.")
    if address.is_hub and sealed.manifest.score_files and address.repo != (scored := sealed.manifest.loading_name):
        cause = f"lerobot accepts the scores only in a dataset that is opened as {scored}"
        if not export:
            raise UserError(f"Nothing was sent, as {cause}. Set `repo_id: {address.repo}`, and run a build.")
        warn(f"To use its scores, download the export and give its folder as `root`: {cause}.")
    job = pusher(sealed, address, Permissions(public, replace, overwrite, tuple(keep or ()), with_history))
    if release is None:
        require_current(Results(name), sealed, configfile or DEFAULT_RECIPE)
    what = f"{name} {export or 'release'} {sealed.id}"
    if dry_run:
        show("\n  ".join([f"A push of {what} to {address} would:", *job.describe()]))
    else:
        show(f"Pushed and verified {what}: {job.run()}.")
