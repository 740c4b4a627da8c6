"""`episeal run`: starts Snakemake on the installed workflow."""

import argparse
import atexit
import gc
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import typer

from episeal import locations
from episeal.cli.usage import stop
from episeal.launch.warm_start import warm_start
from episeal.runtime.terminal import printable
from episeal.runtime.tuning import collect_rarely


def run(context: typer.Context) -> None:
    """Build the datasets of the recipe in this folder. All arguments go to Snakemake.

    \b
    episeal run --cores 4                  build config/config.yaml
    episeal run --configfile recipe.yaml   build another recipe
    episeal run -n                         say what a build would do, and why
    episeal run --profile slurm            build on a cluster
    episeal run fetch                      only download the remote sources
    episeal run update                     take their newest commits and files
    episeal run audit                      read every byte again
    episeal run manifest                   regenerate the manifests
    episeal run prune                      remove older releases
    episeal run results/NAME/records/ID.json --force
    """
    collect_rarely()
    atexit.register(gc.freeze)  # or the exit would spend half a second on collecting Snakemake's libraries
    warm_start.begin()
    from episeal.launch.snakemake_api import run_snakemake
    from episeal.model.findings import UserError

    sys.argv = ["snakemake", "--snakefile", locations.snakefile(), *_with_own_profiles(context.args)]
    try:
        sys.exit(run_snakemake(_check_recipes))
    except UserError as error:
        sys.exit(printable(str(error)))


def target_without_run(context: typer.Context) -> None:
    stop(f"`{context.info_name}` is a target of the workflow. Type `episeal run {context.info_name}`.")


def _check_recipes(options: argparse.Namespace) -> None:
    """Validate the recipe files before Snakemake parses them, or creates .snakemake/ in a folder with no recipe."""
    from episeal.recipe.loading import read_recipe, require_default_recipe

    for path in options.configfile or ():
        read_recipe(Path(path), for_snakemake=True)
    if not (options.configfile or options.config or options.directory):
        require_default_recipe()


def _with_own_profiles(arguments: list[str]) -> Iterator[str]:
    """Resolve `--profile slurm` and `--profile gpu` to episeal's profiles, unless the user has one of that name."""
    words = [
        word for given in arguments for word in (given.split("=", 1) if given.startswith("--profile=") else [given])
    ]
    for before, word in itertools.pairwise(["", *words]):
        yield str(locations.profile(word)) if before == "--profile" else word
