"""Restores damaged files of releases to the bytes that were sealed. Nothing else ever changes a release.

What a user put there is moved to strays/ and never deleted, and nothing is moved or written through a link.
"""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from episeal.checks.seal import list_sealed, sealed_hashes
from episeal.storage import files
from episeal.storage.results import Results


def set_aside(results: Results, release: Path, name: str) -> Path:
    """Moves a file, a folder or a link itself out of a release, and returns its new place."""
    path, home = release / name, results.strays / release.name
    while files.is_behind_link(results.strays, f"{home.name}/{name}") or _is_taken(home, name):
        home = home.with_name(f"{home.name}~")
    (target := home / name).parent.mkdir(parents=True, exist_ok=True)
    if path.is_symlink():
        target.symlink_to(os.path.realpath(path))  # a relative link would lead elsewhere from there
        path.unlink()
    else:
        shutil.move(path, target)
    return target


def _is_taken(home: Path, name: str) -> bool:
    return os.path.lexists(home / name) or any((home / parent).is_file() for parent in Path(name).parents)


def set_strays_aside(results: Results, release: Path) -> list[Path]:
    sealed = sealed_hashes(release)
    strays: Iterable[str] = list_sealed(release, sealed)[1] if sealed else ()
    return [set_aside(results, release, name) for name in strays if not files.is_behind_link(release, name)]


def mend(results: Results, release: Path, intact: dict[str, Path]) -> list[str]:
    """Replaces each damaged file whose sealed checksum is in `intact`, and returns their names."""
    mended = []
    for name, sha256 in sealed_hashes(release).items():
        path, good = release / name, intact.get(sha256)
        if not good or (path.is_file() and (path.samefile(good) or files.has_hash(path, sha256))):
            continue
        if not files.is_behind_link(release, name):
            restore(results, release, name, good)
            mended.append(name)
    return mended


def restore(results: Results, release: Path, name: str, good: Path) -> None:
    """Restores one file. Whatever is in its place is set aside, as it may be someone's edit."""
    for place in (*reversed(Path(name).parents[:-1]), Path(name)):
        path = release / place
        if os.path.lexists(path) and (place == Path(name) or not path.is_dir()):
            set_aside(results, release, str(place))
    files.share(good, release / name, release.parent, durable=True)
