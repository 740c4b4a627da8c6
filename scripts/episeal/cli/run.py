"""`episeal run`: starts Snakemake on the installed workflow."""

import argparse
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

from episeal import locations
from episeal.launch.snakemake_api import run_snakemake
from episeal.model.findings import UserError
from episeal.recipe.loading import read_recipe, require_default_recipe


def run_workflow(arguments: list[str]) -> int:
    """The exit status."""
    sys.argv = ["snakemake", "--snakefile", locations.snakefile(), *_with_own_profiles(arguments)]
    try:
        return run_snakemake(_check_recipes)
    except UserError as error:
        print(error, file=sys.stderr)
        return 1


def _check_recipes(options: argparse.Namespace) -> None:
    """Before Snakemake loads them in its own way, or leaves its folder in the wrong place."""
    for path in options.configfile or ():
        read_recipe(Path(path), for_snakemake=True)
    if not (options.configfile or options.config or options.directory):
        require_default_recipe()


def _with_own_profiles(arguments: list[str]) -> Iterator[str]:
    """`--profile slurm` and `--profile gpu` mean ours, unless Snakemake would find one of the user's by that name."""
    words = [
        word for given in arguments for word in (given.split("=", 1) if given.startswith("--profile=") else [given])
    ]
    for before, word in itertools.pairwise(["", *words]):
        yield str(locations.profile(word)) if before == "--profile" else word
