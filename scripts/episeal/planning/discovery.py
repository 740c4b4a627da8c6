"""From a recipe's sources to records with ids."""

import fnmatch
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted
from wcmatch import glob

from episeal.formats import FORMATS, format_of, match_behind, whole_recording
from episeal.formats.sim import campaign
from episeal.model.findings import UserError
from episeal.model.names import composed, suggestion
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.storage import files
from episeal.storage.plan import Plan, State, load_record
from episeal.storage.results import Results

SUFFIXES = (*(suffix for known in FORMATS for suffix in known.suffixes), ".tar.gz", ".tar", ".tgz")
GLOB = glob.GLOBSTAR


class Found(NamedTuple):
    id: str
    path: Path
    source: int
    is_absent: bool = False


class Discovery(NamedTuple):
    found: list[Found]
    excluded: list[str]
    empty_sources: list[Source]


def _pattern(source: Source) -> tuple[Path, str | None]:
    """A source's fixed part, and the glob below it. A path that exists is never taken for a glob."""
    path = Path(os.path.normpath(Path(source.path).expanduser()))
    parts = path.parts
    for depth, part in enumerate(parts):
        if glob.is_magic(part, flags=GLOB) and not Path(*parts[: depth + 1]).exists():
            return Path(*parts[:depth]), "/".join(parts[depth:])
    return path, None


def _id(source: Source, below_fixed_part: str) -> str:
    suffix = next((suffix for suffix in SUFFIXES if below_fixed_part.lower().endswith(suffix)), "")
    stem = below_fixed_part[: len(below_fixed_part) - len(suffix)]
    return f"{source.name}/{stem}" if source.name else stem


def _matches(source: Source) -> Iterator[tuple[str, Path]]:
    fixed, pattern = _pattern(source)
    if pattern is None:
        yield _id(source, Path(os.path.abspath(fixed)).name), fixed  # noqa: PTH100 (a link keeps its own name)
        return
    names = [name.rstrip("/") for name in glob.glob(pattern, flags=GLOB, root_dir=fixed)]
    if "**" in pattern:
        # It also matches the folders round a recording, and everything inside one.
        recordings = {Path(name) for name in names if format_of(fixed / name) or campaign.is_campaign(fixed / name)}
        recordings = {name for name in recordings if recordings.isdisjoint(name.parents)}
        around = {parent for recording in recordings for parent in recording.parents}
        names = [
            name
            for name in names
            if Path(name) not in around - recordings and recordings.isdisjoint(Path(name).parents)
        ]
    for name in natsorted(sorted(names), key=lambda name: name.split("/")):
        yield _id(source, name), fixed / name


def _records(source: Source) -> Iterator[tuple[str, Path, bool]]:
    """Each record's id and path, and whether the source's own selection takes it."""
    for match_id, path in _matches(source):
        if campaign.is_campaign(path):
            for name, is_selected in campaign.episodes_of(path, source):
                yield f"{match_id}/{name}", path / "data" / name, is_selected
        else:
            yield match_id, whole_recording(path), True


def _excludes(pattern: str, record_id: str) -> bool:
    """A pattern that names a folder of records excludes them all."""
    pattern, names = composed(pattern), itertools.accumulate(composed(record_id).split("/"), "{}/{}".format)
    return any(name == pattern or fnmatch.fnmatchcase(name, pattern) for name in names)


def is_excluded(record_id: str, dataset: Dataset) -> bool:
    return any(_excludes(pattern, record_id) for pattern in dataset.exclude)


def idle_exclusions(plan: Plan) -> Iterator[str]:
    """A note on each id in `exclude` that no record has or had, as it is probably mistyped. Globs may wait for one."""
    left_out = set(plan.excluded)
    for name in plan.dataset.exclude:
        if name in left_out or glob.is_magic(name) or plan.results.record(name).exists():
            continue
        if not any(_excludes(name, record_id) for record_id in left_out):
            hint = suggestion(name, [entry.id for entry in plan.entries[:50]])
            yield f"{plan.dataset.name}: `exclude` has `{name}`, which is no record: {hint}"


def _has_content(path: Path) -> bool:
    """An empty folder is what an unmounted disk leaves."""
    return path.is_file() or (path.is_dir() and any(not files.is_litter(inner.name) for inner in path.iterdir()))


def discover(dataset: Dataset) -> Discovery:
    found: dict[str, Found] = {}
    excluded, empty = [], []
    results = f"{Results(dataset.name).root.resolve()}/"
    for position, source in enumerate(dataset.sources):
        matched = False
        for record_id, path, is_selected in _records(source):
            if not is_selected or is_excluded(record_id, dataset):
                excluded.append(record_id)
            elif not _has_content(path):
                continue
            elif results.startswith(real := f"{os.path.realpath(path)}/") or real.startswith(results):
                raise UserError(
                    f"{dataset.name}: the source {path} and the results overlap, and sources are never written to.\n"
                    f"Run from a folder outside the source, or add `{record_id}` to `exclude`."
                )
            elif not record_id.isprintable():
                raise UserError(
                    f"{dataset.name}: the name of {str(path)!r} has a character that is not text. Rename it."
                )
            elif (first := found.setdefault(record_id.casefold(), new := Found(record_id, path, position))) is not new:
                raise UserError(
                    f"{dataset.name}: {first.path} and {path} would both be the record `{record_id}`.\n"
                    f"Remove one, or give its source a name, as in {{path: {source.path}, name: second}}."
                )
            matched = True
        if not matched:
            empty.append(source)
    return Discovery(list(found.values()), list(dict.fromkeys(excluded)), empty)


def matches_path(source: Source, path: str) -> bool:
    """Whether the source would give a record at that path, if it were there."""
    return any(_would_match(source, match) for match in match_behind(Path(path), source))


def _would_match(source: Source, path: Path) -> bool:
    fixed, pattern = _pattern(source)
    place, fixed = Path(os.path.abspath(path)), Path(os.path.abspath(fixed))  # noqa: PTH100
    if not place.is_relative_to(fixed):
        return False
    return (
        place == fixed if pattern is None else glob.globmatch(place.relative_to(fixed).as_posix(), pattern, flags=GLOB)
    )


def built_and_absent(dataset: Dataset, discovery: Discovery, state: State | None) -> dict[str, str]:
    """The paths, by id, of good records whose sources are no longer on the disk."""
    results, current = Results(dataset.name), {found.id for found in discovery.found}
    paths = {}
    for file in results.records.rglob("*.json"):
        record_id = file.relative_to(results.records).as_posix().removesuffix(".json")
        if record_id not in current and (record := load_record(file)) and not record.faults:
            paths[record_id] = record.source
    if state:
        shipped = set(state.shipped) - current
        paths |= {entry.id: entry.path for entry in state.plan.entries if entry.id in shipped}
    return {record_id: path for record_id, path in natsorted(paths.items()) if not _has_content(Path(path))}


def with_archived(dataset: Dataset, discovery: Discovery, absent: dict[str, str], state: State | None) -> Discovery:
    """Adds the built records of archived sources, each in the place that it would have if it were there."""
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
            own = natsorted(own + archived, key=lambda one: one.path.parts)
            if source.batches or source.episode_list:
                own.sort(key=lambda one: earlier.get(one.id, len(earlier)))
        taken.update(gone)
        found += own
    return discovery._replace(found=found)


def refuse_gaps(dataset: Dataset, discovery: Discovery, absent: dict[str, str], state: State | None) -> None:
    """An unmounted disk must not shrink a release, and a mistyped path must not go unnoticed."""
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
    for source in discovery.empty_sources:
        if not any(matches_path(source, path) for path in matched.values()):
            raise UserError(
                f"{dataset.name}: the source `{source.path}` matches nothing.\n"
                f"Correct it in the recipe. Paths have `/` between folders, and start from {Path.cwd()}."
            )
    if not discovery.found:
        raise UserError(f"{dataset.name}: `exclude` leaves no record to build.")
