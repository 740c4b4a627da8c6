"""Handles records whose sources are gone from the disk. Archived ones are released; others stop the build."""

import os
from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted
from wcmatch import glob

from episeal.formats import match_behind
from episeal.model.findings import LINES_SHOWN, UserError, first_lines, some
from episeal.model.recipe_lines import recipe_line
from episeal.planning.discovery import GLOB, Discovery, Found, is_excluded, split_glob
from episeal.planning.last_copies import earlier_versions
from episeal.recipe.dataset import Dataset
from episeal.recipe.mistakes import Mistake
from episeal.recipe.source import Source
from episeal.storage import files
from episeal.storage.plan import load_record
from episeal.storage.results import Results, records_under
from episeal.storage.state import State, is_state_lost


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


def archived_before(results: Results, state: State | None) -> set[str]:
    """Return the records that the last build had as archived. If its state is lost, any of them may have been."""
    if is_state_lost(results, state):
        return set(records_under(results.records))
    return {record_id for record_id, record in state.records.items() if record.is_archived} if state else set()


def built_and_absent(dataset: Dataset, discovery: Discovery, state: State | None) -> dict[str, str]:
    """Return the paths, by id, of good records whose sources are no longer on the disk."""
    results, current = Results(dataset.name), {found.id for found in discovery.found}
    paths = {}
    for record_id, file in records_under(results.records).items():
        if record_id in current or (record := load_record(file)) is None or record.id != record_id:
            continue
        if record.replaced_in:  # its source's path is another record's now, so a recipe names it by this one
            paths[record_id] = str(results.records / record_id)
        elif not record.faults or (record.payload and dataset.on_error == "skip"):
            paths[record_id] = record.source
    for record_id, released in state.records.items() if state else ():
        if released.ships and record_id not in current:
            paths[record_id] = released.path
    return {
        record_id: path
        for record_id, path in natsorted(paths.items())
        if dataset.may_have(record_id) and not files.has_content(Path(path))
    }


def with_archived(dataset: Dataset, discovery: Discovery, absent: dict[str, str], state: State | None) -> Discovery:
    """Add the built records of archived sources, each in the place that it would have if it were there."""
    found, taken = [], set()
    earlier = {record_id: place for place, record_id in enumerate(state.records if state else ())}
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
    results = Results(dataset.name)
    was_archived = archived_before(results, state)
    if state is None:
        was_archived -= {record.id for record in earlier_versions(results)}
    matched = {
        record_id: path
        for record_id, path in absent.items()
        if record_id in was_archived or any(matches_path(source, path) for source in dataset.sources)
    }
    archived = {found.id for found in discovery.found}
    if vanished := [name for name in matched if name not in archived and not is_excluded(name, dataset)]:
        heading = f"{dataset.name}: these records were built, and their sources have vanished:"
        lines = first_lines([f"{record_id}: {matched[record_id]}" for record_id in vanished])
        exclusion = recipe_line("exclude", vanished[:LINES_SHOWN])
        remedies = [
            "Restore or mount them, or mark their source `archived: true`.",
            f"To release without them, add {exclusion} to the dataset. Their records are kept.",
        ]
        raise UserError("\n".join([heading, *lines, *remedies]))


def unmatched_sources(
    dataset: Dataset, discovery: Discovery, absent: dict[str, str], state: State | None
) -> Iterator[Mistake]:
    released = state.records if state else {}
    for position in discovery.empty_sources:
        source = dataset.sources[position]
        if any(matches_path(source, path) for path in absent.values()):
            continue
        cause = f"matches nothing. Paths have `/` between folders, and start from {Path.cwd()}."
        if any(found.format and found.source == position for found in discovery.passed_over.values()):
            cause = "has no episode, as the first feature's `file` matches nothing there. It starts from `path`."
        of_old = (found for found in discovery.found if found.id in released and found.source != position)
        if source.archived and (
            taken := [found.id for found in of_old if matches_path(source, released[found.id].path)]
        ):
            cause = f"is archived, and another source has taken its ids {some(taken)}. Give that one a `name`."
        yield Mistake(("sources", position, "path"), f"the source `{source.path}` {cause}")
