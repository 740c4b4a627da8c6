"""Restores damaged files of releases to the bytes that were sealed. Nothing else ever changes a release."""

import contextlib
import shutil
from pathlib import Path

from episeal.checks.seal import ID_DIGITS, read_sums
from episeal.model.findings import BadInputError
from episeal.storage import files
from episeal.storage.results import SUMS, Results


def _sealed(release: Path) -> dict[str, str]:
    """The release's list of hashes, if it is still the one that gave the release its id."""
    with contextlib.suppress(BadInputError):
        sealed = read_sums(release)
        return sealed if files.sha256_of(release / SUMS)[:ID_DIGITS] == release.name else {}
    return {}


def mend(release: Path, intact: dict[str, Path]) -> list[str]:
    """Replaces each damaged file for which `intact` has the sealed hash, and returns their names."""
    mended = []
    for name, sha256 in _sealed(release).items():
        path, good = release / name, intact.get(sha256)
        if good and not (path.is_file() and (path.samefile(good) or files.has_hash(path, sha256))):
            files.share(good, path, release.parent)
            mended.append(name)
    return mended


def set_strays_aside(results: Results, release: Path) -> list[Path]:
    """Moves unlisted files out of a release. They are someone's work, so they are kept."""
    sealed, moved = {*_sealed(release), SUMS}, []
    listing = files.list_files(release)
    for name in (*listing.files, *listing.misleading):
        if name not in sealed and len(sealed) > 1:
            target = results.strays / release.name / name
            while target.exists():
                target = target.with_name(f"{target.name}~")
            target.parent.mkdir(parents=True, exist_ok=True)
            moved.append(Path(shutil.move(release / name, target)))
    return moved
