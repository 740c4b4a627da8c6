"""Finds the records of a recipe's sources, and gives each an id."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted
from wcmatch import glob

from episeal.formats import format_for, format_of, own_formats, whole_recording
from episeal.formats.bags import BAG
from episeal.formats.folders import FOLDERS
from episeal.formats.folders.episodes import EpisodeFinder
from episeal.formats.rlds import folder as rlds_folder
from episeal.formats.sim import CAMPAIGN, CAMPAIGN_CHOICES, campaign
from episeal.model.names import matches_record, suggestion
from episeal.model.recipe_lines import as_yaml, recipe_line
from episeal.model.scope import Scope
from episeal.recipe.dataset import Dataset, KindName
from episeal.recipe.descriptors import Format
from episeal.recipe.extensible import typed_by
from episeal.recipe.files import Lookup
from episeal.recipe.mistakes import Mistake, RecipeError
from episeal.recipe.reading import DescribedSettings
from episeal.recipe.shaping import Shaping
from episeal.recipe.source import COMMON_KEYS, Source
from episeal.storage import files
from episeal.storage.plan import Plan
from episeal.storage.results import Results

ARCHIVE_SUFFIXES = (".tar.gz", ".tar", ".tgz")
GLOB = glob.GLOBSTAR


class Found(NamedTuple):
    id: str
    path: Path
    source: int
    is_absent: bool = False
    scope: Scope | None = None
    format: Format | None = None

    @property
    def why_passed_over(self) -> str:
        if self.scope:
            return "an episode without the first feature's file"
        if self.format:
            return "a folder in which the first feature's `file` matches nothing"
        if not self.path.exists():
            return "a link that leads nowhere"
        return "a link to a folder, which `**` does not follow" if files.has_content(self.path) else "an empty folder"


class Discovery(NamedTuple):
    """The records that the sources match.

    `excluded` has ids with their sources' positions. `passed_over` has the paths that hold no recording, and
    `paths` those of all matches, by id.
    """

    found: list[Found]
    excluded: list[tuple[str, int]]
    passed_over: dict[str, Found]
    empty_sources: list[int]
    mistakes: list[Mistake]
    paths: dict[str, Path]

    def pass_over(self, name: str, path: Path, source: int) -> None:
        self.passed_over[name] = Found(name, path, source)


def split_glob(source: Source) -> tuple[Path, str | None]:
    """Split a source's path into its fixed part and the glob below. An existing path is never read as a glob."""
    path = Path(os.path.normpath(Path(source.path).expanduser()))
    parts = path.parts
    for depth, part in enumerate(parts):
        if glob.is_magic(part, flags=GLOB) and not Path(*parts[: depth + 1]).exists():
            return Path(*parts[:depth]), "/".join(parts[depth:])
    return path, None


@functools.cache
def _own_suffixes() -> tuple[str, ...]:
    return (*(suffix for known in own_formats() for suffix in known.suffixes), *ARCHIVE_SUFFIXES)


def _suffix(path: Path, kind: KindName) -> str:
    """Return what a record's id omits. A plug-in's suffix counts only for the paths that it reads."""
    name = path.name.lower()
    if name.endswith(_own_suffixes()):
        return next(suffix for suffix in _own_suffixes() if name.endswith(suffix))
    known = format_of(path) if "." in name and kind == "lerobot" else None
    return next((suffix for suffix in known.suffixes if name.endswith(suffix)), "") if known else ""


def record_id_of(source: Source, below_fixed_part: str, suffix: str) -> str:
    stem = below_fixed_part[: len(below_fixed_part) - len(suffix)]
    return f"{source.name}/{stem}" if source.name else stem


def _named(path: Path, name: str) -> str:
    """Prefix an RLDS version folder with its parent's name, since nearly all of them are called `1.0.0`."""
    if rlds_folder.VERSION.fullmatch(name) and rlds_folder.is_dataset(path):
        return f"{Path(os.path.abspath(path)).parent.name}/{name}".lstrip("/")  # noqa: PTH100
    return name


def _matches(source: Source, kind: KindName) -> Iterator[tuple[Path, str]]:
    fixed, pattern = split_glob(source)
    if pattern is None:
        name = Path(os.path.abspath(fixed)).name  # noqa: PTH100 (a link keeps its own name)
        yield fixed, record_id_of(source, _named(fixed, name), _suffix(fixed, kind))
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
        yield fixed / name, record_id_of(source, _named(fixed / name, name), _suffix(fixed / name, kind))


def _dead_ends(fixed: Path, pattern: str) -> Iterator[str]:
    """Yield the links and folders that a glob cannot look into, and that may have been meant to hold records."""
    parts = pattern.split("/")
    for depth, part in enumerate(parts, 1):
        if depth < len(parts) or part == "**":
            for name in glob.glob("/".join(parts[:depth]), flags=GLOB, root_dir=fixed):
                path = fixed / name
                is_unentered = part == "**" and depth < len(parts) and path.is_symlink() and path.is_dir()
                if not files.has_content(path) or (is_unentered and not format_of(path)):
                    yield name.rstrip("/")


def may_hide_records(path: Path, source: Source, found: set[Path]) -> bool:
    """Whether a link that was passed over may stand for recordings. `found` has the real paths of all matches."""
    if not path.exists():
        return True
    _, pattern = split_glob(source)
    if pattern is None or "**" not in pattern:
        return False
    behind = (path / name for name in glob.glob(pattern[pattern.index("**") :], flags=GLOB, root_dir=path))
    return any(match.resolve() not in found and files.has_content(match) for match in behind)


def _format_mistakes(source: Source, known: Format, is_campaign: bool) -> Iterator[Mistake]:
    suitable = known.settings.key_names()
    what = known.description
    if known is CAMPAIGN and not is_campaign:
        suitable = [key for key in suitable if key not in CAMPAIGN_CHOICES]
        what = "one simulator episode"
    for key in source.given:
        if key not in (*COMMON_KEYS, *Shaping.model_fields, "per_record", "take", *suitable):
            yield Mistake((key,), f"`{key}` means nothing for {what}, whose own keys are: {', '.join(suitable)}")
    if not issubclass(known.settings, DescribedSettings) and isinstance(source.task, Lookup):
        yield Mistake(("task",), f"the `task` of {what} is a text. A `file` goes with features that have one.")
    if source.subtasks and "subtasks" in suitable:
        is_described = issubclass(known.settings, DescribedSettings)
        needed = "topic" if known is BAG else "file" if is_described else "field"
        if source.subtasks.key != needed:
            yield Mistake(("subtasks",), f"the `subtasks` of {what} need a `{needed}`{' alone' * (not is_described)}")
        elif needed == "file" and source.is_timed:
            cause = "`subtasks` in a file count frames, and streams with a `time` have none until they are sampled"
            yield Mistake(("subtasks",), f"{cause}. Give them in the review sheet.")
    _, mistakes = typed_by(known, source.given_of(known.settings))
    yield from mistakes


def _of_campaign(match: Found, source: Source, discovery: Discovery) -> Iterator[tuple[Found, bool]]:
    data = match.path / "data"
    for name, is_selected in campaign.episodes_of(match.path, source):
        yield Found(f"{match.id}/{name}", data / name, match.source, format=CAMPAIGN), is_selected
    for link in (*data.glob("*"), *data.glob("*/ep_*")):
        if not files.has_content(link):
            discovery.pass_over(f"{match.id}/{link.relative_to(data)}", link, match.source)


def _of_match(
    match: Found, finder: EpisodeFinder, dataset: Dataset, discovery: Discovery
) -> Iterator[tuple[Found, bool]]:
    """A match is one record, unless wildcards tell several episodes in it apart."""
    if match.format is not FOLDERS or match.path.is_file():
        path = whole_recording(match.path)
        yield match._replace(path=path, scope=finder.scope_beside(path) if match.format else None), True
    elif (inside := finder.episodes_in(match.path)) is None:
        yield match, True
    else:
        was_empty = match.id in (dataset.only or ())  # when a kept recipe was written
        if was_empty or (not (inside.episodes or inside.orphans) and match.path.is_dir()):
            discovery.passed_over[match.id] = match
        for name, path, scope in inside.episodes:
            yield match._replace(id=f"{match.id}/{name}", path=path, scope=scope), True
        for name, path, scope in inside.orphans:
            orphan = match._replace(id=f"{match.id}/{name}", path=path, scope=scope)
            discovery.passed_over[orphan.id] = orphan


def _records(dataset: Dataset, position: int, discovery: Discovery) -> Iterator[tuple[Found, bool]]:
    """Yield each record, and whether the source's own selection takes it."""
    source, (fixed, pattern) = dataset.sources[position], split_glob(dataset.sources[position])
    matches = dict(_matches(source, dataset.kind))
    finder = EpisodeFinder(source)
    formats: dict[tuple[Format, bool], None] = {}
    readers = {path: format_for(path, source) if dataset.kind == "lerobot" else None for path in matches}
    recordings = (path for path, known in readers.items() if known and known is not FOLDERS)
    side_cars = finder.side_cars_among(matches, recordings) if source.patterns else set()
    for path, match_id in matches.items():
        if path in side_cars:
            continue
        known = readers[path]
        is_campaign = known is not FOLDERS and campaign.is_campaign(path)
        if (known or is_campaign) and dataset.kind == "lerobot" and not is_excluded(match_id, dataset):
            formats[CAMPAIGN if is_campaign or not known else known, is_campaign] = None
        try:
            if is_campaign:
                yield from _of_campaign(Found(match_id, path, position), source, discovery)
            else:
                yield from _of_match(Found(match_id, path, position, format=known), finder, dataset, discovery)
        except RecipeError as error:
            placed = (mistake.below("sources", position) for mistake in error.mistakes)
            discovery.mistakes.extend([mistake for mistake in placed if mistake not in discovery.mistakes])
    for known, is_campaign in formats:
        mistakes = _format_mistakes(source, known, is_campaign)
        discovery.mistakes.extend(mistake.below("sources", position) for mistake in mistakes)
    for name in _dead_ends(fixed, pattern) if pattern else ():
        if matches.keys().isdisjoint((fixed / name).parents):
            discovery.pass_over(record_id_of(source, name, _suffix(fixed / name, dataset.kind)), fixed / name, position)


def is_side_file(dataset: Dataset, path: Path) -> bool:
    return (
        dataset.kind == "lerobot"
        and not path.name.lower().endswith(_own_suffixes())
        and path.is_file()
        and not format_of(path)
    )


def is_excluded(record_id: str, dataset: Dataset) -> bool:
    return any(matches_record(pattern, record_id) for pattern in dataset.exclude)


def idle_exclusions(plan: Plan) -> Iterator[str]:
    """Yield a note on each `exclude` entry that matches nothing. It is a typo, or names a future record."""
    left_out = set(plan.excluded)
    for name in plan.dataset.exclude:
        if name in left_out or plan.results.record(name).exists():
            continue
        if not any(matches_record(name, record_id) for record_id in left_out):
            hint = suggestion(name, (entry.id for entry in plan.entries))
            cause = "matches no record so far." if glob.is_magic(name) else f"is not a record: {hint}"
            yield f"`exclude` has `{name}`, which {cause}"


def discover(dataset: Dataset) -> Discovery:
    discovery, found = Discovery([], [], {}, [], [], {}), dict[str, Found]()
    results = Results(dataset.name)
    ours = tuple({f"{folder.resolve()}/" for folder in (results.root, results.work, results.releases)})
    for position, source in enumerate(dataset.sources):
        matched, earlier_mistakes = False, len(discovery.mistakes)
        for new, is_selected in _records(dataset, position, discovery):
            record_id, path = new.id, new.path
            if not dataset.may_have(record_id):
                matched = True
                continue
            problem = None
            discovery.paths[record_id] = path
            if not is_selected or is_excluded(record_id, dataset):
                discovery.excluded.append((record_id, position))
            elif not (new.scope or files.has_content(path)):
                discovery.pass_over(record_id, path, position)
                continue
            elif (real := f"{os.path.realpath(path)}/").startswith(ours) or any(own.startswith(real) for own in ours):
                problem = (
                    f"the source {path} and the results overlap, and sources are never written to. "
                    f"Run from a folder outside the source, or add {recipe_line('exclude', [record_id])}."
                )
            elif not record_id.isprintable():
                problem = f"the name of {str(path)!r} has a character that is not text. Rename it."
            elif (first := found.setdefault(record_id.casefold(), new)) is not new:
                problem = (
                    f"{first.path} and {path} would both be the record `{record_id}`. "
                    f"Remove one, or give its source a name, as in {as_yaml({'path': source.path, 'name': 'second'})}."
                )
            if problem:
                discovery.mistakes.append(Mistake(("sources", position), problem))
            matched = True
        if not matched and len(discovery.mistakes) == earlier_mistakes:
            discovery.empty_sources.append(position)
    return discovery._replace(found=list(found.values()))
