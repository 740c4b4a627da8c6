"""The interface of an exporter: what it is given, and what it must return."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Generic

from typing_extensions import TypeVar

from episeal.exports.reuse import EarlierFiles
from episeal.model.episode import Recording
from episeal.model.findings import Findings
from episeal.model.manifest import Manifest, Shipped
from episeal.recipe.descriptors import Exporter
from episeal.work.contract import Check, Examined, Table

Settings = TypeVar("Settings", covariant=True, default=Any)


@dataclass(frozen=True)
class Export(Generic[Settings]):
    """An exporter's input. `recording` is the opened release. `earlier` has the last export's reusable files."""

    recording: Recording
    manifest: Manifest
    staging: Path
    findings: Findings
    threads: int
    earlier: EarlierFiles
    settings: Settings


@dataclass(frozen=True)
class Written:
    """What an exporter returns after it has written its files.

    `episodes` have the fingerprints that the export must have when it is read back. `header` is the card's YAML header,
    and `usage` is the card's paragraph on the format. `payload` goes into the manifest. If `training` is set, the card
    renders the template `training-<format>.md` with it.

    If `read_back` is set, it runs instead of `check` before sealing. It may skip files that an earlier export proved.
    """

    episodes: Sequence[Shipped]
    header: dict[str, Any]
    usage: str
    tables: dict[str, Table] = field(default_factory=dict)
    read_back: Check | None = None
    payload: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] | None = None


def write_export(exporter: Exporter, export: Export) -> Written:
    written: Written = exporter.call(f"{exporter.module}:write", export, returns=Written)
    return written


def check_of(exporter: Exporter) -> Check:
    return partial(exporter.call, f"{exporter.module}:check", returns=Examined)
