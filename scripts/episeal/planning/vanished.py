"""Handles records whose sources are gone from the disk. Archived ones are released; others stop the build."""

import os
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted
from wcmatch import glob

from episeal.formats import match_behind
from episeal.model.findings import UserError, some
from episeal.planning.discovery import GLOB, Discovery, Found, is_excluded, split_glob
from episeal.recipe.dataset import Dataset
from episeal.recipe.mistakes import Mistake
from episeal.recipe.source import Source
from episeal.storage import files
from episeal.storage.plan import State, load_record
from episeal.storage.results import Results


def matches_path(source: Source, path: str) -> bool:
    """Whether the source would give a record at that path, if it were there."""
    return any(_would_match(source, match) for match in match_behind(Path(path), source))


def _would_match(source: Source, path: Path) -> bool:
    fixed, pattern = split_glob(source)
    place, fixed = Path(os.path.abspath(path)), Path(os.path.abspath(fixed))  # noqa: PTH100
    if not place.is_relative_to(fixed):
        return False
    return (
        place == fixed if pattern is None else glob.globmatch(place.relative_to(fixed).as_posix(), pattern, flags=GLOB)
    )


def built_and_absent(dataset: Dataset, discovery: Discovery, state: State | None) -> dict[str, str]:
    """Return the paths, by id, of good records whose sources are no longer on the disk."""
    results, current = Results(dataset.name), {found.id for found in discovery.found}
    paths = {}
    for file in results.records.rglob("*.json"):
        record_id = file.relative_to(results.records).as_posix().removesuffix(".json")
        if record_id not in current and (record := load_record(file)) and not record.faults:
            paths[record_id] = record.source
    if state:
        shipped = set(state.shipped) - current
        paths |= {entry.id: entry.path for entry in state.plan.entries if entry.id in shipped}
    return {
        record_id: path
        for record_id, path in natsorted(paths.items())
        if dataset.may_have(record_id) and not files.has_content(Path(path))
    }


def with_archived(dataset: Dataset, discovery: Discovery, absent: dict[str, str], state: State | None) -> Discovery:
    """Add the built records of archived sources, each in the place that it would have if it were there."""
    found, taken = [], set()
    earlier = {entry.id: place for place, entry in enumerate(state.plan.entries if state else ())}
    for position, source in enumerate(dataset.sources):
        own = [one for one in discovery.found if one.source == position]
        gone = [
            name
            for name, path in absent.items()
            if source.archived and name not in taken and matches_path(source, path)
        ]
        if archived := [
            Found(name, Path(absent[name]), position, True) for name in gone if not is_excluded(name, dataset)
        ]:
            # A kept recipe has absolute paths, and its records keep them.
            own = natsorted(own + archived, key=lambda one: Path(os.path.abspath(one.path)).parts)  # noqa: PTH100
            if source.batches or source.episode_list:
                own.sort(key=lambda one: earlier.get(one.id, len(earlier)))
        taken.update(gone)
        found += own
    return discovery._replace(found=found)


def refuse_vanished(dataset: Dataset, discovery: Discovery, absent: dict[str, str], state: State | None) -> None:
    """Raise if the source of a built record has vanished. An unmounted disk must not shrink a release."""
    # An archived record stays behind when its source's path changes, and may be the only copy.
    was_archived = (
        {entry.id for entry in state.plan.entries if state.plan.source_of(entry).archived} if state else set()
    )
    matched = {
        record_id: path
        for record_id, path in absent.items()
        if record_id in was_archived or any(matches_path(source, path) for source in dataset.sources)
    }
    archived = {found.id for found in discovery.found}
    if vanished := [name for name in matched if name not in archived and not is_excluded(name, dataset)]:
        lines = [f"  {record_id}: {matched[record_id]}" for record_id in vanished[:10]]
        more = [f"  and {len(vanished) - 10:,} more"] if len(vanished) > 10 else []
        raise UserError(
            "\n".join([f"{dataset.name}: these records were built, and their sources have vanished:", *lines, *more])
            + "\nRestore or mount them, or mark their source `archived: true`."
            + f"\nTo release without them, add their ids to `exclude`, as in [{vanished[0]}]."
        )


def unmatched_sources(dataset: Dataset, discovery: Discovery, absent: dict[str, str]) -> Iterator[Mistake]:
    for position in discovery.empty_sources:
        source = dataset.sources[position]
        if not any(matches_path(source, path) for path in absent.values()):
            remedy = f"Paths have `/` between folders, and start from {Path.cwd()}."
            yield Mistake(("sources", position, "path"), f"the source `{source.path}` matches nothing. {remedy}")


def refuse_overwriting_only_copies(dataset: Dataset, discovery: Discovery) -> None:
    """A kept recipe may use a record's id for an older source, while the record holds an archived newer one."""
    results = Results(dataset.name)
    records = (load_record(results.record(found.id)) for found in discovery.found if not found.is_absent)
    if gone := [one.id for one in records if one and one.payload and not files.has_content(Path(one.source))]:
        raise UserError(
            f"{dataset.name}: this recipe would convert {some(gone)} again, but the present records came from sources "
            f"that are gone, and may be their only copies.\nBuild in another folder, with a copy of "
            f"{results.recipe_of('')}. If the sources have only moved, delete those files under {results.records}."
        )
