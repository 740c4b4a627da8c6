"""Which episodes a described folder has, and which files belong to each. The planner runs this."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from natsort import natsorted

from episeal.formats.arrays import is_hdf5
from episeal.formats.folders.layouts import BetterPath, better_path, known_layouts, layout_for, with_layout
from episeal.model.patterns import EPISODE, STEM, TIME, WILDCARD, find, is_series, wildcards_of
from episeal.model.scope import Scope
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


class EpisodeFinder:
    """Serves all matches of one source, so that its description is worked out and checked once."""

    def __init__(self, settings: FolderSettings) -> None:
        self._settings = settings
        self._by_layout: dict[str | None, _Description] = {}
        self._better_path: BetterPath | None = None

    def _description(self, layout: str | None) -> _Description:
        if layout not in self._by_layout:
            settings = with_layout(self._settings, layout)
            first = settings.feature_patterns[0] if settings.feature_patterns else ""
            wildcards = [name for name in wildcards_of(first) if name not in settings.labels]
            _check_wildcards(settings, wildcards)
            self._by_layout[layout] = _Description(wildcards, tuple(settings.patterns), settings.feature_patterns)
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
        wildcards, patterns, feature_patterns = self._description(layout_for(root, self._settings))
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
        return FoundEpisodes(*([own[key] for key in natsorted(sorted(own))] for own in (found, orphans)))

    def scope_beside(self, path: Path) -> Scope | None:
        """Return the side-cars of an HDF5 file or a bag, or None if it has none or is a folder that holds them."""
        if is_hdf5(path):
            self._refuse_misplaced(path)
        if not self._settings.feature_patterns and not self._settings.is_timed:
            return None
        _check_wildcards(self._settings, [STEM, EPISODE])
        if not path.is_file():
            return None
        patterns = (f"{{{STEM}}}{path.suffix}", *self._settings.patterns)
        return Scope(str(path.parent), patterns, {STEM: path.stem}, is_beside=True)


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
