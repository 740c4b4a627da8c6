"""What a known layout adds to reading an episode, beyond the keys that a source could have."""

import fnmatch
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from episeal.formats.folders.episode_files import EpisodeFiles
from episeal.formats.folders.layouts import KnownLayout, known_layouts
from episeal.formats.folders.samples import ImageArray
from episeal.formats.folders.streams import OpenStream
from episeal.model.codes import Code
from episeal.model.episode import Traits
from episeal.model.findings import BadInputError
from episeal.recipe.mapping import Mapping
from episeal.recipe.reading import FolderSettings


def _layout(settings: FolderSettings) -> KnownLayout | None:
    return known_layouts()[settings.layout] if settings.layout else None


def hint_for(key: Literal["fps", "task"], settings: FolderSettings) -> str | None:
    """Return what the layout knows of a key that the recipe must give."""
    layout = _layout(settings)
    return layout.hints.get(key) if layout else None


def require_recorded(settings: FolderSettings, wanted: dict[str, Mapping], files: EpisodeFiles) -> None:
    """Raise if an optional stream has no files, although the episode itself shows that it was recorded."""
    if (layout := _layout(settings)) is None:
        return
    listed = _listed_files(layout, files)
    patterns = [part.file for name, mapping in wanted.items() for part in mapping.streams(name).values() if part.file]
    for pattern in dict.fromkeys(patterns):
        folder = pattern.rpartition("/")[0]
        if fnmatch.filter(listed, pattern) or (layout.has_sensor_folders and (files.root / folder).is_dir()):
            files.matches(pattern)
        for sign, companion in layout.companions.items():
            if companion == folder and (files.root / sign).is_dir() and not (files.root / folder).is_dir():
                message = f"it has {sign}, but not {folder}, whose samples may be mixed into another folder"
                raise BadInputError(Code.FILE_MISSING, message, folder)


def _listed_files(layout: KnownLayout, files: EpisodeFiles) -> list[str]:
    if (lookup := layout.lists_files) is None:
        return []
    listed = files.open(files.one(lookup.file)).value(lookup.field or "")
    return [name for name in listed.values() if isinstance(name, str)] if isinstance(listed, dict) else []


def with_colours(traits: Traits, settings: FolderSettings, root: Path, streams: Iterable[OpenStream]) -> Traits:
    """A layout knows what its recorder's encoder was given. That says too little about bare pixels."""
    layout = _layout(settings)
    if layout is None or not layout.channel_orders:
        return traits
    order = layout.channel_order_in(root)
    cameras = {stream.feature_name for stream in streams if isinstance(stream.samples, ImageArray)}
    known = frozenset(name for name in cameras if order and not settings.features[name].size)
    return traits._replace(
        swapped_colours=traits.swapped_colours | known if order == "bgr" else traits.swapped_colours,
        unknown_colours=(traits.unknown_colours | cameras) - known,
        assumed_colours=traits.assumed_colours - known,
    )
