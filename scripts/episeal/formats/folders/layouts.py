"""The layouts of known recorders.

Each is a YAML file of two documents: what is known of the recorder, and then the keys that a source could have.
"""

import fnmatch
import functools
import hashlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import yaml
from pydantic import BaseModel

from episeal.model.findings import counted
from episeal.model.patterns import find
from episeal.recipe.files import Lookup
from episeal.recipe.pictures import ChannelOrder
from episeal.recipe.reading import FolderSettings
from episeal.recipe.section import Texts

LAYOUTS = Path(__file__).with_name("layouts")
ANY_FOLDER = "*"
LEVELS_SEARCHED, FOLDERS_TRIED = 6, 200  # for a `path` that is too deep or too shallow


class KnownLayout(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """A folder has this layout if it is `named` so, and if each of the `marks`, or one of its choices, is in it.

    `matches` says in words which folders those are. `channel_orders` has the order of the encoded images in arrays,
    by the folder's name. `hints` says what is known of a key that the recipe must give.

    An optional stream was recorded if `lists_files` names one of its files, if a recorder that `has_sensor_folders`
    made its folder, or if `companions` gives that folder for one that exists.
    """

    name: str
    text: str
    named: str = ANY_FOLDER
    marks: list[Texts]
    matches: str
    channel_orders: dict[str, ChannelOrder] = {}
    hints: dict[Literal["fps", "task"], str] = {}
    lists_files: Lookup | None = None
    has_sensor_folders: bool = False
    companions: dict[str, str] = {}

    @functools.cached_property
    def settings(self) -> FolderSettings:
        return FolderSettings.model_validate(yaml.safe_load(self.text))

    def is_in(self, folder: Path) -> bool:
        if self.named != ANY_FOLDER and not fnmatch.fnmatchcase(_name_of(folder), self.named):
            return False
        try:
            return all(any(any(find(folder, mark, {})) for mark in choices) for choices in self.marks)
        except OSError:  # a folder that cannot be read is reported when it is opened
            return False

    def channel_order_in(self, folder: Path) -> ChannelOrder | None:
        orders = (order for glob, order in self.channel_orders.items() if fnmatch.fnmatchcase(_name_of(folder), glob))
        return next(orders, None)

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @property
    def as_source_keys(self) -> str:
        """The text to paste into a source. Where the order of colours depends on the folder, it must be filled in."""
        if not self.channel_orders:
            return self.text
        if order := self.channel_orders.get(ANY_FOLDER):
            return f"{self.text}channel_order: {order}\n"
        known = "".join(f"#   {order} in {glob}\n" for glob, order in self.channel_orders.items())
        return f"{self.text}# Fill in the order of colours. Encoded images are:\n{known}channel_order: ...\n"


def _name_of(folder: Path) -> str:
    return Path(os.path.abspath(folder)).name  # noqa: PTH100 (a link keeps its own name)


@functools.cache
def known_layouts() -> dict[str, KnownLayout]:
    layouts = {}
    for path in sorted(LAYOUTS.glob("*.yaml")):
        about, _, text = path.read_text(encoding="utf-8").partition("\n---\n")
        layouts[path.stem] = KnownLayout(name=path.stem, text=text, **yaml.safe_load(about))
    return layouts


def layout_of(path: Path) -> KnownLayout | None:
    """Return the layout whose files are unmistakably in that folder."""
    return next((layout for layout in known_layouts().values() if layout.is_in(path)), None)


def layout_for(path: Path, settings: FolderSettings) -> str | None:
    """A recipe that describes files itself has a layout only if it names one."""
    if settings.names_files:
        return settings.layout
    recognised = layout_of(path)
    return recognised.name if recognised else None


def layout_key(path: Path, settings: FolderSettings) -> str:
    """Return all that a layout adds to the recipe for that folder, for its records' cache key."""
    if (name := layout_for(path, settings)) is None:
        return ""
    layout = known_layouts()[name]
    return f"{name} {layout.digest[:16]} {layout.channel_order_in(path)}"


def with_layout(settings: FolderSettings, name: str | None) -> FolderSettings:
    """Return the settings on top of those of a layout. Its features stay first, as they say which episodes exist."""
    if name is None:
        return settings
    shipped = known_layouts()[name].settings.given
    keys = shipped | settings.given_of(FolderSettings) | {"layout": name}
    for key in ("features", "labels"):
        keys[key] = shipped.get(key, {}) | keys.get(key, {})
    return FolderSettings.model_validate(keys)


class BetterPath(NamedTuple):
    """A release may quote the `remedy`, so only `path` names a place on this machine."""

    remedy: str
    path: Path


def _around(path: Path) -> Iterator[tuple[Path, BetterPath]]:
    """Yield some folders above and below a path, each with the way to it and its like."""
    for levels, parent in enumerate(path.parents[:LEVELS_SEARCHED], 1):
        yield parent, BetterPath(f"go up {counted(levels, 'level')}", parent)
    folders = [path]
    for levels in range(1, LEVELS_SEARCHED + 1):
        below = (inner for folder in folders for inner in sorted(folder.glob("[!.]*/")))
        folders = list(itertools.islice(below, FOLDERS_TRIED))
        way = BetterPath(f"end it with `{'/*' * levels}`", path.joinpath(*"*" * levels))
        yield from ((folder, way) for folder in folders)


def better_path(path: Path, name: str | None = None) -> BetterPath | None:
    """Return what to do about a `path` that is above or below the folders of that layout, or of any."""
    layouts = [layout for layout in known_layouts().values() if name in (None, layout.name)]
    for folder, way in _around(path):
        for layout in layouts:
            if layout.is_in(folder):
                rule = f"For the layout `{layout.name}`, the source's `path` must match {layout.matches}"
                return way._replace(remedy=f"{rule}: {way.remedy}.")
    return None
