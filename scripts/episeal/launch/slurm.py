"""Checks what Snakemake's Slurm executor needs. Otherwise a run would hang silently, or every job would fail."""

import re
import shlex
import shutil
import subprocess
import sys

from episeal.model.findings import UserError

COMMANDS = ("sbatch", "squeue", "sinfo", "scontrol", "sacct")
# Snakemake looks at the queue as rarely as every 180 s, and `squeue` forgets a job MinJobAge after its end.
SHORTEST_JOB_AGE = 240


def require_slurm() -> None:
    if absent := [command for command in COMMANDS if not shutil.which(command)]:
        raise UserError(
            f"Nothing was submitted, as these Slurm commands are not on the PATH: {', '.join(absent)}.\n"
            "Load your cluster's Slurm module, or run on its login node. `sacct` is needed even without accounting."
        )
    if unsafe := [one for one in sys.executable if one.isascii() and shlex.quote(one) != one]:
        raise UserError(
            f"Nothing was submitted, as the path of Python has {unsafe[0]!r} in it: {sys.executable}\n"
            "Snakemake does not quote that path in its jobs. Install episeal at a path without spaces or the like."
        )


def _answer(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired):
        return None


def status_command(preferred: str | None) -> str:
    """Return `squeue` or `sacct`: the preferred one if it can tell how jobs end on this cluster, or else the other."""
    stated = re.search(r"^MinJobAge *= *(\d+)", _answer("scontrol", "show", "config") or "", re.MULTILINE)
    if stated is None:
        raise UserError("Nothing was submitted, as Slurm does not answer. Run again once `scontrol show config` works.")
    age = int(stated[1])
    remembers_jobs = age == 0 or age >= SHORTEST_JOB_AGE  # 0 means for ever
    if remembers_jobs and preferred == "squeue":
        return "squeue"
    if _answer("sacct", "--allocations", "--noheader", "--starttime=now") is not None:
        return "sacct"
    if remembers_jobs:
        return "squeue"
    raise UserError(
        f"Nothing was submitted, as the end of a job could go unnoticed: Slurm forgets it after {age} s, and `sacct` "
        f"does not work.\nAsk for accounting, or a MinJobAge of at least {SHORTEST_JOB_AGE}. Or build within one job: "
        "`srun --cpus-per-task 8 episeal run --cores 8`."
    )


def is_forgotten(job_id: str) -> bool:
    """Whether the controller answers, and has no such job waiting or running in any partition."""
    queued = _answer("squeue", "--me", "--all", "--noheader", "--format=%F")
    return queued is not None and job_id not in queued.split()
