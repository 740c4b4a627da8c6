"""Sealed, verified, reproducible dataset releases. Each function imports its libraries when it is called."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from episeal.api import Release
    from episeal.release.verification import CheckResult

__version__ = "0.4.0"


def open(path: str | PathLike[str]) -> "Release":
    """Opens a sealed release or export, without checking it."""
    from episeal.api import Release

    return Release(Path(path).expanduser())


def check(path: str | PathLike[str], *, full: bool = False) -> "CheckResult":
    """Checks a release or a LeRobot dataset, as `episeal check` does. With `full`, it decodes every image."""
    from episeal.release.verification import check as check_folder
    from episeal.runtime.parallel import usable_cores

    return check_folder(Path(path).expanduser(), full=full, threads=usable_cores())
