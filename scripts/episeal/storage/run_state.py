"""The lines with which a run ends. A job's own output may go to a cluster's log, so the launcher prints these.

Each is a file of its own, since appending from several machines is not safe.
"""

import contextlib
import os
import shlex
import time
import uuid
from pathlib import Path

from episeal.runtime.progress import log
from episeal.storage.plan import Plan

AGAIN = "run the same command again; finished records are kept."
COMMAND = "EPISEAL_COMMAND"  # the variable through which a job knows how its user starts a run


def note_command(recipes: list[Path]) -> None:
    program = "snakemake" if Path("Snakefile").exists() else "episeal run"
    options = shlex.join(["--configfile", *map(str, recipes)]) if recipes else ""
    os.environ[COMMAND] = f"{program} {{}} {options}".strip()


def command(*words: str) -> str:
    """A run of these targets, as the user can paste it."""
    return os.environ.get(COMMAND, "episeal run {}").replace("{}", shlex.join([*words, "--cores", "1"]), 1)


def _folder(plan: Plan) -> Path:
    return plan.results.plan(plan.run).with_name("said")


def _leave(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError:  # a full disk is one of the things that have to be said
        log.error(text)


def say(plan: Plan, text: str) -> None:
    log.debug(text)
    _leave(_folder(plan) / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}", text)


def set_trouble(plan: Plan, job: str, text: str | None) -> None:
    """What to say of one job unless it is set again, as by a retry that succeeds."""
    path = _folder(plan) / f"trouble-{job}"
    if text:
        _leave(path, text)
    else:
        path.unlink(missing_ok=True)


def take_words(plan: Plan) -> list[str]:
    """Each once, as jobs side by side often fail for one cause. Trouble comes last."""
    words = []
    for path in sorted(_folder(plan).glob("*")):
        with contextlib.suppress(FileNotFoundError):
            words.append(path.read_text(encoding="utf-8"))
            path.unlink()
    return list(dict.fromkeys(filter(None, words)))
