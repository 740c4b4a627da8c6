"""`episeal run`: starts Snakemake on the installed workflow."""

import argparse
import contextlib
import gc
import io
import itertools
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from snakemake.cli import args_to_api, parse_args
from snakemake.exceptions import print_exception

from episeal import locations
from episeal.model.findings import UserError
from episeal.recipe.loading import read_recipe, require_default_recipe

ROUTINE = "Using workflow specific profile"


def run_workflow(arguments: list[str]) -> int:
    """The exit status."""
    sys.argv = ["snakemake", "--snakefile", locations.snakefile(), *_with_own_profiles(arguments)]
    try:
        parser, options = _parse_briefly()
        _check_recipes(options)
        return 0 if args_to_api(options, parser) else 1
    except UserError as error:
        print(error, file=sys.stderr)
    except Exception as error:
        print_exception(error)
    finally:
        _end_promptly()
    return 1


def _end_promptly() -> None:
    """Python would wait a second for the scheduler's last timer, and search all of Snakemake for garbage."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()
    gc.freeze()


def _parse_briefly() -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    """Snakemake would put a hundred lines of usage before the cause of a mistake."""
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said):
            parser, options = parse_args(None)
    except SystemExit:
        if cause := said.getvalue().rpartition("error: ")[2]:
            print(f"{cause}See `episeal run --help`, or `snakemake --help` for every flag.", file=sys.stderr)
        raise
    sys.stderr.writelines(line for line in said.getvalue().splitlines(keepends=True) if not line.startswith(ROUTINE))
    return parser, options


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
