"""The layouts of known recorders. Each is a YAML file with the keys that a recipe's source could have."""

import functools
from pathlib import Path
from typing import NamedTuple

import yaml

from episeal.model.patterns import find
from episeal.recipe.reading import FolderSettings

LAYOUTS = Path(__file__).with_name("layouts")


class KnownLayout(NamedTuple):
    """A folder has this layout if each of the `marks` matches a file in it."""

    name: str
    marks: list[str]
    settings: FolderSettings


@functools.cache
def known_layouts() -> dict[str, KnownLayout]:
    layouts = {}
    for path in sorted(LAYOUTS.glob("*.yaml")):
        keys = yaml.safe_load(path.read_text(encoding="utf-8"))
        layouts[path.stem] = KnownLayout(path.stem, keys.pop("marks"), FolderSettings.model_validate(keys))
    return layouts


def layout_of(path: Path) -> KnownLayout | None:
    """Return the layout whose files are unmistakably in that folder."""
    for layout in known_layouts().values():
        if all(any(find(path, mark, {})) for mark in layout.marks):
            return layout
    return None


def layout_for(path: Path, settings: FolderSettings) -> str | None:
    """A recipe that describes files itself has a layout only if it names one."""
    if settings.names_files:
        return settings.layout
    recognised = layout_of(path)
    return recognised.name if recognised else None


def with_layout(settings: FolderSettings, name: str | None) -> FolderSettings:
    """Return the settings on top of those of a layout. Its features stay first, as they say which episodes exist."""
    if name is None:
        return settings
    shipped = known_layouts()[name].settings.given
    keys = shipped | settings.given_of(FolderSettings) | {"layout": name}
    for key in ("features", "labels"):
        keys[key] = shipped.get(key, {}) | keys.get(key, {})
    return FolderSettings.model_validate(keys)
