"""Which episodes a described folder has, and which files belong to each. The planner runs this."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from episeal.formats.arrays import BUFFER_WITH_VIDEOS, is_hdf5
from episeal.formats.folders.layouts import BetterPath, better_path, known_layouts, layout_for, with_layout
from episeal.model.patterns import EPISODE, STEM, TIME, WILDCARD, filled, find, is_series, wildcards_of
from episeal.model.scope import Scope, stem_of
from episeal.recipe.files import listed
from episeal.recipe.mistakes import Mistake, RecipeError
from episeal.recipe.reading import FolderSettings


class FoundEpisode(NamedTuple):
    """`name` has the values of its wildcards. `path` is its first file, which exists for as long as it does."""

    name: str
    path: Path
    scope: Scope


class FoundEpisodes(NamedTuple):
    """`orphans` have some of an episode's files, but not those of the first feature."""

    episodes: list[FoundEpisode]
    orphans: list[FoundEpisode]


class _Description(NamedTuple):
    wildcards: list[str]
    patterns: tuple[str, ...]
    feature_patterns: list[str]
    telling: dict[str, list[str]]  # for each feature's file that not all wildcards choose, those that do


class EpisodeFinder:
    """Serves all matches of one source, so that its description is worked out and checked once."""

    def __init__(self, settings: FolderSettings) -> None:
        self._settings = settings
        self._by_layout: dict[str | None, _Description] = {}
        self._better_path: BetterPath | None = None
        self._first_in: dict[Path, Path] = {}  # a recording, by its folder

    def _description(self, layout: str | None) -> _Description:
        if layout not in self._by_layout:
            settings = with_layout(self._settings, layout)
            first = settings.feature_patterns[0] if settings.feature_patterns else ""
            wildcards = [name for name in wildcards_of(first) if name not in settings.labels]
            _check_wildcards(settings, wildcards)
            self._by_layout[layout] = _Description(
                wildcards, tuple(settings.patterns), settings.feature_patterns, _telling(settings, wildcards)
            )
        return self._by_layout[layout]

    def _refuse_misplaced(self, path: Path) -> None:
        """Raise if the source names a layout whose folders are above or below the match."""
        name = self._settings.layout
        if name is None or self._settings.feature_patterns or known_layouts()[name].is_in(path):
            return
        self._better_path = self._better_path or better_path(path, name)
        if better := self._better_path:
            raise RecipeError([Mistake(("path",), f"{better.remedy} For example: {better.path}")])
        if path.is_file():
            message = f"the layout `{name}` describes folders. To read single files, remove `layout`."
            raise RecipeError([Mistake(("layout",), message)])

    def episodes_in(self, root: Path) -> FoundEpisodes | None:
        """Return an episode for each value of the wildcards, or None if there are none and the folder is one."""
        self._refuse_misplaced(root)
        wildcards, patterns, feature_patterns, telling = self._description(layout_for(root, self._settings))
        if not wildcards:
            return None
        found: dict[tuple[str, ...], FoundEpisode] = {}
        orphans: dict[tuple[str, ...], FoundEpisode] = {}
        for place, pattern in enumerate(feature_patterns):
            own = orphans if place else found
            for key, name in _first_files(root, pattern, wildcards):
                if key not in found:
                    scope = Scope(str(root), patterns, dict(zip(wildcards, key, strict=True)))
                    own.setdefault(key, FoundEpisode("/".join(key), root / name, scope))
        found = _without_files_of_others(found, patterns)
        _refuse_shared_files(list(found.values()), telling)
        return FoundEpisodes(*([own[key] for key in natsorted(sorted(own))] for own in (found, orphans)))

    def scope_beside(self, path: Path) -> Scope | None:
        """Return the side-cars of an HDF5 file or a bag, or None if it has none or is a folder that holds them."""
        if is_hdf5(path):
            self._refuse_misplaced(path)
        settings = self._settings
        if not settings.patterns:
            return None
        _check_wildcards(settings, [STEM, EPISODE])
        stem = stem_of(path)
        scope = Scope(
            str(path.parent), (f"{{{STEM}}}{path.name[len(stem) :]}", *settings.patterns), {STEM: stem}, is_beside=True
        )
        if not path.is_file():
            holds_them = (path / BUFFER_WITH_VIDEOS).is_dir() or _has_any(path, settings.patterns, stem)
            if holds_them or not _has_any(path.parent, settings.patterns, stem):
                return None
        if self._first_in.setdefault(path.parent, path) != path:
            _refuse_shared_side_cars(settings)
        return scope

    def side_cars_among(self, matches: Collection[Path], recordings: Iterable[Path]) -> set[Path]:
        """Return the matches of a source's glob that are, or hold, side-cars of those `recordings`."""
        found: set[Path] = set()
        for path in recordings:
            values = {STEM: stem_of(path)}
            for pattern in self._settings.patterns:
                tops = {path.parent / name for name, _ in find(path.parent, pattern.split("/")[0], values)}
                if any(top in matches and top != path for top in tops):
                    names = (name for name, _ in find(path.parent, pattern, values))
                    found |= {path.parent / name.split("/")[0] for name in names} - {path}
        return found


def _without_files_of_others(
    found: dict[tuple[str, ...], FoundEpisode], patterns: tuple[str, ...]
) -> dict[tuple[str, ...], FoundEpisode]:
    """`ep_{take}.csv` also matches ep_1_force.csv, which is no episode if another pattern gives it to take 1."""
    first, *others = map(Path, patterns)
    alike = [str(other) for other in others if other.match(WILDCARD.sub("*", str(first)))]
    taken: set[Path] = set()
    for episode in found.values() if alike else ():
        taken |= {Path(episode.scope.root, filled(pattern, episode.scope.values)) for pattern in alike} - {episode.path}
    return {key: episode for key, episode in found.items() if episode.path not in taken}


def _telling(settings: FolderSettings, wildcards: list[str]) -> dict[str, list[str]]:
    telling = {}
    for stream in settings.streams:
        used = wildcards_of(" ".join([stream.file or "", *listed(stream.field)]))
        if stream.file and set(used) < set(wildcards):
            telling[stream.file] = used
    return telling


def _refuse_shared_files(episodes: list[FoundEpisode], telling: dict[str, list[str]]) -> None:
    for pattern, wildcards in telling.items():
        takers: dict[tuple[str, ...], FoundEpisode] = {}
        for episode in episodes:
            values = episode.scope.values
            first = takers.setdefault(tuple(values[name] for name in wildcards), episode)
            if first is not episode and any(find(Path(episode.scope.root), pattern, values)):
                lacking = next(name for name in values if values[name] != first.scope.values[name])
                message = (
                    f"the episodes {first.name} and {episode.name} would both take {filled(pattern, values)}. "
                    f"Write `{{{lacking}}}` in that `file` or its `field`, so that each has its own."
                )
                raise RecipeError([Mistake(("features",), message)])


def _has_any(root: Path, patterns: list[str], stem: str) -> bool:
    return any(any(find(root, pattern, {STEM: stem})) for pattern in patterns)


def _refuse_shared_side_cars(settings: FolderSettings) -> None:
    for pattern in settings.feature_patterns:
        if {STEM, *settings.labels}.isdisjoint(wildcards_of(pattern)):
            message = (
                f"several recordings share a folder, and all would take `{pattern}`. "
                "Write `{stem}` in it, which is each recording's name without its suffix."
            )
            raise RecipeError([Mistake(("features",), message)])


def _check_wildcards(settings: FolderSettings, known: list[str]) -> None:
    """Raise unless every wildcard has a value, so that no episode can take another's files."""
    has_values = {*known, *settings.labels, TIME}
    texts = [*settings.patterns, *([settings.task] if isinstance(settings.task, str) else [])]
    for text in texts:
        if unknown := [name for name in WILDCARD.findall(text) if name not in has_values]:
            choices = ", ".join(f"{{{name}}}" for name in [*known, *settings.labels]) or "none"
            message = (
                f"`{text}` has the wildcard {{{unknown[0]}}}, which has no value. The first feature's `file` and "
                f"the `labels` give the wildcards, and here they are: {choices}."
            )
            raise RecipeError([Mistake(("features",), message)])


def _first_files(root: Path, pattern: str, wildcards: list[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    if not set(wildcards) <= set(wildcards_of(pattern)):
        return
    folder, _, last = pattern.rpartition("/")
    if is_series(last) and set(wildcards) <= set(wildcards_of(folder)):
        pattern = folder  # listing every sample would be slow, and an empty series is a fault of its episode
    for name, values in sorted(find(root, pattern, {}), key=lambda match: match.name):
        yield tuple(values[wildcard] for wildcard in wildcards), name


def roots_behind(first_file: Path, settings: FolderSettings) -> Iterator[Path]:
    """Yield the folders in which wildcards would give an episode with that first file. It may be gone."""
    if settings.feature_patterns and not settings.layout:
        patterns = settings.feature_patterns[:1]
    else:
        layouts = [layout for name, layout in known_layouts().items() if settings.layout in (None, name)]
        patterns = [layout.settings.feature_patterns[0] for layout in layouts]
    for pattern in filter(wildcards_of, patterns):
        for parts in (pattern.split("/"), pattern.split("/")[:-1]):  # a series stands for itself by its folder
            if 0 < len(parts) < len(first_file.parts) and first_file.match(WILDCARD.sub("*", "/".join(parts))):
                yield first_file.parents[len(parts) - 1]
