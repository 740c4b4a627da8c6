"""The command line through which a rule runs a step. Users type `episeal` or `snakemake`, never this."""

import argparse
import importlib
import logging
from pathlib import Path

from episeal.model.findings import UserError
from episeal.planning.libraries import require_versions
from episeal.planning.plugin_use import borrow_plugins, require_formats
from episeal.recipe.mistakes import RecipeError
from episeal.runtime.progress import log
from episeal.storage import locks
from episeal.storage.plan import Plan
from episeal.storage.run_state import AGAIN, Task, job_states

# A cluster would retry these steps if they failed. So they record a refusal and succeed, and the next local step fails.
DEFERRING = ("merge", "stats", "write_manifests", "seal", "export")
OF_RECORDS = ("convert", "check_video", "join_parts", "record")


def run_task(task: Task) -> None:
    """Run a step, and record the outcome in the task's state. Raise only if the job must fail."""
    plan, state = task.plan, task.state
    task.save()
    try:
        with locks.working(plan.results):
            _run_unless_refused(task)
        state.status = "done"
    except UserError as error:
        state.status, state.error = "refused" if task.step in DEFERRING else "failed", str(error)
        if isinstance(error, RecipeError):
            state.mistakes = error.mistakes
        if state.status == "failed":
            raise
    except Exception as error:
        state.status, state.error = "failed", _cause(error, task)
        raise
    finally:
        task.save()


def _run_unless_refused(task: Task) -> None:
    plan = task.plan
    if plan.refusal:
        raise UserError(plan.refusal)
    if task.step in (*DEFERRING, "publish", "publish_export"):
        for job in (job for step in DEFERRING for job in job_states(plan.results, plan.run, step)):
            if job.status == "refused" and job.export == task.export:
                raise UserError(job.error)
    if task.step in OF_RECORDS:
        require_formats(plan)
        require_versions(plan.record_libraries(*(entry for entry in plan.entries if not entry.is_absent)))
    else:
        require_versions(plan.libraries_by_export[task.export] if task.step == "export" else plan.release_libraries)
    # Only this step is imported, since each conda environment has only the libraries of its own rules.
    getattr(importlib.import_module(f"episeal.steps.{task.step}"), task.step)(task)


def _start_log(path: Path) -> None:
    """Send progress to the screen and the log file. Tracebacks go only to the log file."""
    screen, file = logging.StreamHandler(), logging.FileHandler(path, "a", encoding="utf-8", delay=True)
    screen.setLevel(logging.INFO)
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.raiseExceptions = False  # a log that cannot be written must not bury the cause under tracebacks
    log.setLevel(logging.DEBUG)
    log.handlers = [screen, file]


def _cause(error: Exception, task: Task) -> str:
    """Describe an unexpected error for the user. The exception's last note names the record that it came from."""
    name, notes = task.plan.dataset.name, getattr(error, "__notes__", ())
    step = f"{task.step} of {notes[-1]}" if notes else task.step
    if isinstance(error, MemoryError):
        return f"{name}: {step} ran out of memory. Give it more or use fewer cores, and {AGAIN}"
    if isinstance(error, OSError) and error.errno:
        cause = f"{error.strerror}{f': {error.filename}' if error.filename else ''}"
        remedy = "Give your user access to it" if isinstance(error, PermissionError) else "Fix that"
        return f"{name}: {step} stopped. {cause}.\n{remedy}, and {AGAIN}"
    return f"{name}: {step} met an error in episeal itself: {error!r}\nPlease report it with {task.state.log}."


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("step")
    parser.add_argument("plans", nargs="+", type=Path)
    parser.add_argument("--log", required=True, type=Path)
    parser.add_argument("--export", default="")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args(arguments)
    status = 0
    _start_log(options.log)
    for path in options.plans:
        if not path.exists():
            log.error("A later run has taken over, so this job did nothing.")
            return 1
        task = Task(options.step, Plan.load(path), path.stem, options.threads, options.export)
        borrow_plugins(task.plan)
        task.state.log = str(options.log)
        try:
            run_task(task)
        except Exception as error:
            log.debug("%s failed", options.step, exc_info=error)
            status = 1
    return status
