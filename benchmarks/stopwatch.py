"""Runs a command, and writes what it and all its descendants cost, by the kernel's own count. Nothing is sampled.

This is a process of its own because a child's peak memory starts at that of its parent, which must therefore be small.
"""

import contextlib
import ctypes
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36

if __name__ == "__main__":
    report, *command = sys.argv[1:]
    # A descendant whose parent ends without waiting for it becomes our child, and so is counted too.
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise SystemExit("orphaned processes cannot be counted here")
    started = time.perf_counter()
    status = subprocess.call(command)
    seconds = time.perf_counter() - started
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = {"seconds": seconds, "job_mb": usage.ru_maxrss * 1024 / 1e6, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    Path(report).write_text(json.dumps(cost))
    sys.exit(status)
