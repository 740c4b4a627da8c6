"""Checks what Snakemake's Slurm executor needs. Otherwise a run would hang silently, or every job would fail."""

import shlex
import shutil
import sys

from episeal.model.findings import UserError

COMMANDS = ("sbatch", "squeue", "sinfo", "scontrol", "sacct")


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
