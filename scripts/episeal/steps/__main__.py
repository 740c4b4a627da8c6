"""The command line between rules and steps. Users type `episeal` or `snakemake`, never this."""

import argparse
import importlib
import logging
import sys
from pathlib import Path

from episeal.model.findings import UserError
from episeal.model.plan import Plan
from episeal.progress import log
from episeal.steps.closing import say

STEPS = {
    "convert": "convert",
    "check_video": "convert",
    "record": "record",
    "gate": "gate",
    "merge": "assemble",
    "stats": "assemble",
    "seal": "seal",
    "publish": "publish",
    "export": "export",
    "manifest": "manifest",
    "audit": "audit",
    "prune": "prune",
}


def run_step(name: str, plan: Plan, **options: int | str) -> None:
    getattr(importlib.import_module(f"episeal.steps.{STEPS[name]}"), name)(plan, **options)


def _start_log(path: Path) -> None:
    """Progress goes to the screen and the log; tracebacks to the log alone."""
    screen, file = logging.StreamHandler(), logging.FileHandler(path, "w", encoding="utf-8")
    screen.setLevel(logging.INFO)
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.setLevel(logging.DEBUG)
    log.handlers = [screen, file]


def _cause(error: Exception, step: str, plan: Plan, log_file: Path) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        cause = f"{error.strerror}{f': {error.filename}' if error.filename else ''}"
        return f"{plan.dataset.name}: {step} stopped. {cause}.\nMend that and run again; finished records are kept."
    if isinstance(error, MemoryError):
        return f"{plan.dataset.name}: {step} ran out of memory. Give it more, or use fewer cores, and run again."
    return f"{plan.dataset.name}: {step} met an error in episeal itself: {error!r}\nPlease report it with {log_file}."


def main() -> int:
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("plans", nargs="+", type=Path)
    parser.add_argument("--log", required=True, type=Path)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--record-id")
    parser.add_argument("--format-name")
    parser.add_argument("--threads", type=int)
    options = vars(parser.parse_args())
    step, plans, log_file = options.pop("step"), options.pop("plans"), options.pop("log")
    _start_log(log_file)
    status = 0
    for plan in map(Plan.load, plans):
        try:
            run_step(step, plan, **options)
        except KeyboardInterrupt:
            return 130
        except Exception as error:
            log.debug("%s failed", step, exc_info=error)
            say(plan, _cause(error, step, plan, log_file))
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
