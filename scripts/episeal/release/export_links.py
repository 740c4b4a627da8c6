"""Removes the links to exports that would go on serving episodes which the dataset no longer has."""

from collections.abc import Collection, Iterator
from pathlib import Path

from episeal.checks.seal import read_manifest
from episeal.model.findings import BadInputError
from episeal.model.manifest import KEPT_RANGES
from episeal.storage.results import Results


def _own_links(results: Results) -> Iterator[Path]:
    for link in sorted(results.export("").glob("*")):
        if link.is_symlink() and link.readlink().parent == results.sealed_exports(link.name).relative_to(link.parent):
            yield link


def unlink_exports_except(results: Results, formats: Collection[str]) -> list[str]:
    """Remove the links and pointers of other formats, and return their names. The folders stay until `prune`."""
    others = [link.name for link in _own_links(results) if link.name not in formats]
    for name in others:
        for path in (results.export_pointer(name), results.export_state(name), results.export(name)):
            path.unlink(missing_ok=True)
    return others


def _kept_frames(sealed: Path) -> set[tuple[object, ...]]:
    episodes = read_manifest(sealed).episodes
    return {(one.id, one.frames, *map(one.details.get, ("keep_from", "keep_to", KEPT_RANGES))) for one in episodes}


def unlink_outdated_exports(results: Results, release: Path) -> None:
    """Remove each link whose export has frames that the release lacks. The new export may fail, or not be asked for."""
    links = list(_own_links(results))
    released = _kept_frames(release) if links else set()
    for link in links:
        try:
            is_outdated = not _kept_frames(link) <= released
        except BadInputError:
            is_outdated = True
        if is_outdated:
            results.export_pointer(link.name).unlink(missing_ok=True)
            link.unlink()
