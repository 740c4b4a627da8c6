"""Lets one launch at a time work on a dataset. The locks end with their processes, so a kill leaves none."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from episeal.model.findings import UserError
from episeal.runtime.progress import log
from episeal.storage import files
from episeal.storage.results import Results

LAUNCH = "EPISEAL_LAUNCH"  # the variable through which a job knows which launch it belongs to


def _open(path: Path) -> IO[str]:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.open("a+")  # NFS grants both kinds of lock only to a file that is open both ways


def _lock(file: IO[str], how: int) -> bool:
    """Lock a file. Return False if the file system has no locks."""
    try:
        fcntl.flock(file, how)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


def _locks_one_node(folder: Path) -> bool:
    import psutil  # it comes with Snakemake, and the jobs' conda environments lack it

    above = [mount for mount in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(mount.mountpoint)]
    return bool(above) and "localflock" in max(above, key=lambda mount: len(mount.mountpoint)).opts.split(",")


def claim(results: Results, launch: str) -> IO[str]:
    """Lock the dataset for this launch, for as long as the returned file is open.

    Jobs outlive a launcher that is killed. Queued ones will now refuse to start, and this waits for running ones.
    """
    lock = _open(results.launch_folder / "lock")
    try:
        if not _lock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB):
            log.warning("%s: this file system has no locks. Start only one run at a time here.", results.name)
    except BlockingIOError as error:
        raise UserError(f"Another run is working on {results.root}. Wait until it ends.") from error
    if _locks_one_node(results.launch_folder):
        message = "%s: Lustre is mounted with `localflock`, so other nodes see no lock. Start runs on one node only."
        log.warning(message, results.name)
    files.write_text(results.launch_folder / "owner", launch)
    if has_working_jobs(results):
        log.warning("%s: waiting for the jobs of a run that was killed. What they finish is kept.", results.name)
        with _open(results.launch_folder / "jobs") as jobs:
            _lock(jobs, fcntl.LOCK_EX)
    return lock


def has_working_jobs(results: Results) -> bool:
    with _open(results.launch_folder / "jobs") as jobs:
        try:
            _lock(jobs, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def working(results: Results) -> Iterator[None]:
    """Hold the shared lock that every job takes. Raise if a later launch has taken over."""
    with _open(results.launch_folder / "jobs") as jobs:
        _lock(jobs, fcntl.LOCK_SH)
        if (results.launch_folder / "owner").read_text() != os.environ[LAUNCH]:
            raise UserError(f"{results.name}: a later run has taken over, so this job did nothing.")
        yield


@contextmanager
def editing_sheet(results: Results) -> Iterator[None]:
    """Lock the review sheet, since two people may review one dataset at once."""
    with _open(results.launch_folder / "sheet") as lock:
        _lock(lock, fcntl.LOCK_EX)
        yield
