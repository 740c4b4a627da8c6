"""Times whole processes, start-up included."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

REPEATS = int(os.environ.get("EPISEAL_BENCH_REPEATS", "3"))
STOPWATCH = Path(__file__).resolve().with_name("stopwatch.py")
# As root, the peers' SVT-AV1 would take real-time priority, and could freeze the machine.
AT_USUAL_PRIORITY = ["setpriv", "--bounding-set=-sys_nice"] if os.geteuid() == 0 else []


class Cost(NamedTuple):
    """`job_mb` is the most memory that the process or any one of its descendants held."""

    seconds: float
    job_mb: float
    cpu_seconds: float
    output: str


class CommandError(Exception):
    """A timed command failed."""


def measure(*command, cwd=None):
    with tempfile.TemporaryFile("w+") as output, tempfile.NamedTemporaryFile("r") as report:
        status = subprocess.call(
            [*AT_USUAL_PRIORITY, sys.executable, STOPWATCH, report.name, *map(str, command)],
            cwd=cwd,
            env=os.environ | {"HF_HUB_OFFLINE": "1"},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
        output.seek(0)
        said = output.read()
        if status:
            raise CommandError(f"{command} failed:\n{said[-3000:]}")
        return Cost(**json.load(report), output=said)


def median(run):
    """The middle one of several runs, by their time."""
    return sorted(run() for _ in range(REPEATS))[REPEATS // 2]
