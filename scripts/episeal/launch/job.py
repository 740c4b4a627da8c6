"""The command line between rules and steps. Users type `episeal` or `snakemake`, never this."""

import argparse
import importlib
import logging
from pathlib import Path

from episeal.model.findings import UserError
from episeal.runtime.progress import log
from episeal.storage import files, locks
from episeal.storage.plan import Plan
from episeal.storage.run_state import AGAIN, set_trouble

# A cluster would retry these if they failed. They leave a refusal instead, and the local step after them fails.
DEFERRING = ("merge", "stats", "seal", "export")


def run_step(name: str, plan: Plan, **options: int | str) -> None:
    getattr(importlib.import_module(f"episeal.steps.{name}"), name)(plan, **options)


def _run_unless_refused(name: str, plan: Plan, **options: int | str) -> None:
    refusal = plan.folder / f"refused-{options.get('format_name', 'release')}"
    try:
        if refusal.exists():
            raise UserError(refusal.read_text(encoding="utf-8"))
        run_step(name, plan, **options)
    except UserError as error:
        if name not in DEFERRING:
            raise
        log.debug(error)
        files.write_text(refusal, str(error))


def _start_log(path: Path) -> None:
    """Progress goes to the screen and the log; tracebacks to the log alone."""
    screen, file = logging.StreamHandler(), logging.FileHandler(path, "a", encoding="utf-8", delay=True)
    screen.setLevel(logging.INFO)
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.raiseExceptions = False  # a log that cannot be written must not bury the cause under tracebacks
    log.setLevel(logging.DEBUG)
    log.handlers = [screen, file]


def _cause(error: Exception, step: str, plan: Plan, log_file: Path) -> str:
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError) and error.errno:
        cause = f"{error.strerror}{f': {error.filename}' if error.filename else ''}"
        remedy = "Give your user access to it" if isinstance(error, PermissionError) else "Mend that"
        return f"{plan.dataset.name}: {step} stopped. {cause}.\n{remedy}, and {AGAIN}"
    if isinstance(error, MemoryError):
        return f"{plan.dataset.name}: {step} ran out of memory. Give it more or use fewer cores, and {AGAIN}"
    return f"{plan.dataset.name}: {step} met an error in episeal itself: {error!r}\nPlease report it with {log_file}."


def main() -> int:
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    parser.add_argument("step")
    parser.add_argument("plans", nargs="+", type=Path)
    parser.add_argument("--log", required=True, type=Path)
    parser.add_argument("--format-name")
    parser.add_argument("--threads", type=int)
    options = vars(parser.parse_args())
    step, paths, log_file = options.pop("step"), options.pop("plans"), options.pop("log")
    _start_log(log_file)
    status = 0
    for path in paths:
        plan, job = Plan.load(path), f"{step}-{path.stem}-{options.get('format_name', '')}"
        # A job that is killed can say nothing, so this is said for it beforehand.
        stopped = f"{step} was stopped from outside, as by Ctrl-C or a limit on time or memory"
        set_trouble(plan, job, f"{plan.dataset.name}: {stopped}.\nTo go on, {AGAIN}")
        try:
            with locks.working(plan.results):
                _run_unless_refused(step, plan, **options)
            set_trouble(plan, job, None)
        except Exception as error:
            set_trouble(plan, job, _cause(error, step, plan, log_file))
            log.debug("%s failed", step, exc_info=error)
            status = 1
    return status
