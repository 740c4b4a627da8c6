"""The `episeal` command."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from episeal import __version__
from episeal.runtime.tuning import collect_rarely, tune_process

WRONG_USAGE = 2
ANY_ARGUMENTS = {"allow_extra_args": True, "ignore_unknown_options": True}

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _stop(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(WRONG_USAGE)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"episeal {__version__}")
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Sealed, verified, reproducible dataset releases from robot and simulator recordings.

    \b
    episeal init my-data && cd my-data
    episeal run --cores 4
    episeal check results/example/release
    """


@app.command(context_settings=ANY_ARGUMENTS)
def run(context: typer.Context) -> None:
    """Run the workflow in this folder. All arguments go to Snakemake.

    \b
    episeal run --cores 4                  build config/config.yaml
    episeal run --configfile recipe.yaml   build another recipe
    episeal run -n                         say what a build would do, and why
    episeal run --profile slurm            build on a cluster
    episeal run audit                      read every byte again
    episeal run manifest                   regenerate the manifests
    episeal run prune                      remove older releases
    episeal run results/NAME/records/ID.json --force
    """
    collect_rarely()
    from episeal.cli.run import run_workflow

    sys.exit(run_workflow(context.args))


@app.command("audit", hidden=True, context_settings=ANY_ARGUMENTS)
@app.command("manifest", hidden=True, context_settings=ANY_ARGUMENTS)
@app.command("prune", hidden=True, context_settings=ANY_ARGUMENTS)
def _target_without_run(context: typer.Context) -> None:
    _stop(f"`{context.info_name}` is a target of the workflow. Type `episeal run {context.info_name}`.")


@app.command()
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
    from episeal.cli.init import start_project
    from episeal.model.findings import UserError

    try:
        print(start_project(folder, data or []))
    except UserError as error:
        _stop(str(error))
    except OSError as error:
        _stop(f"{error.filename} cannot be written: {error.strerror}.")


@app.command()
def check(
    path: Annotated[Path, typer.Argument(help="The folder of a LeRobot dataset or a sealed release.")],
    full: Annotated[bool, typer.Option("--full", help="Decode every picture, not three of each episode.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every finding, as JSON.")] = False,
) -> None:
    """Check a dataset. Exit 0: sound, warnings allowed; 1: faults; 2: wrong usage.

    \b
    episeal check results/kitchen/release
    episeal check downloads/their-dataset --full --json
    """
    tune_process()
    from episeal.model.findings import UserError
    from episeal.release.verification import check as check_folder
    from episeal.runtime.parallel import usable_cores

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        verdict = check_folder(path, full=full, threads=usable_cores())
    except UserError as error:
        _stop(str(error))
    except MemoryError:
        _stop(f"{path} could not be checked: there is too little memory.")
    except OSError as error:
        _stop(f"{error.filename or path} cannot be read: {error.strerror}.")
    print(json.dumps(verdict.as_json(), indent=2) if as_json else verdict)
    raise typer.Exit(0 if verdict.is_sound else 1)
