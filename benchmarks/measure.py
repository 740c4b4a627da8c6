"""Times whole processes, start-up included."""

import contextlib
import os
import subprocess
import tempfile
import time
from typing import NamedTuple

import psutil

SAMPLE_SECONDS = 0.1
REPEATS = int(os.environ.get("EPISEAL_BENCH_REPEATS", "3"))
# As root, the peers' SVT-AV1 would take real-time priority, and could freeze the machine.
AT_USUAL_PRIORITY = ["setpriv", "--bounding-set=-sys_nice"] if os.geteuid() == 0 else []


class Cost(NamedTuple):
    """`job_mb` is the most memory that the process or any one of its children held."""

    seconds: float
    job_mb: float
    cpu_seconds: float
    output: str


def _resident(process):
    sizes = [0]
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in (process, *process.children(recursive=True)):
            sizes.append(member.memory_info().rss)
    return sizes


def measure(*command, cwd=None):
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    with tempfile.TemporaryFile("w+") as output:
        started, largest, before = time.perf_counter(), 0, os.times()
        process = psutil.Popen(
            [*AT_USUAL_PRIORITY, *map(str, command)], cwd=cwd, env=environment, stdout=output, stderr=subprocess.STDOUT
        )
        while process.returncode is None:
            largest = max(largest, *_resident(process))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        seconds = time.perf_counter() - started
        output.seek(0)
        said = output.read()
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{said[-3000:]}")
    after = os.times()
    return Cost(
        seconds,
        largest / 1e6,
        after.children_user + after.children_system - before.children_user - before.children_system,
        said,
    )


def median(run):
    """The middle one of several runs, by their time."""
    return sorted(run() for _ in range(REPEATS))[REPEATS // 2]
