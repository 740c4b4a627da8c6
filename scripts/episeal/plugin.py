"""The names that a plug-in uses. See docs/extending.md.

Those that need NumPy or Arrow are imported when they are first asked for, so a module of entry points stays light.
"""

import importlib
from typing import TYPE_CHECKING, Any

from episeal.model.codes import FAULT, WARNING, Code, CodeDefinition
from episeal.model.findings import BadInputError, Findings
from episeal.model.layout import TASK_COLUMN, Feature, Layout
from episeal.model.manifest import Manifest
from episeal.recipe.descriptors import Check, CheckSettings, Exporter, ExportSettings, Format
from episeal.recipe.reading import FormatSettings, FpsSettings

if TYPE_CHECKING:
    from episeal.exports.contract import Export, Written
    from episeal.formats.reading import Reading
    from episeal.model.columns import from_numpy, to_numpy
    from episeal.model.episode import Episode, PictureStream, Recording
    from episeal.work.contract import Examined

_LATE = {
    "episeal.exports.contract": ("Export", "Written"),
    "episeal.formats.reading": ("Reading",),
    "episeal.model.columns": ("from_numpy", "to_numpy"),
    "episeal.model.episode": ("Episode", "PictureStream", "Recording"),
    "episeal.work.contract": ("Examined",),
}
__all__ = [
    "FAULT",
    "TASK_COLUMN",
    "WARNING",
    "BadInputError",
    "Check",
    "CheckSettings",
    "Code",
    "CodeDefinition",
    "Episode",
    "Examined",
    "Export",
    "ExportSettings",
    "Exporter",
    "Feature",
    "Findings",
    "Format",
    "FormatSettings",
    "FpsSettings",
    "Layout",
    "Manifest",
    "PictureStream",
    "Reading",
    "Recording",
    "Written",
    "from_numpy",
    "to_numpy",
]


def __getattr__(name: str) -> Any:
    for module, names in _LATE.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"episeal.plugin has no `{name}`")
