"""What an export must do, and what it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from episeal.exports.reuse import EarlierFiles
from episeal.kinds.contract import Check, Examined, Table
from episeal.model.episode import Recording
from episeal.model.findings import Findings
from episeal.model.manifest import Manifest, Shipped
from episeal.recipe.exports import ExportSettings


@dataclass(frozen=True)
class Export:
    """`recording` is the release, opened. `earlier` gives the files of the last export that can serve again."""

    recording: Recording
    manifest: Manifest
    staging: Path
    findings: Findings
    threads: int
    earlier: EarlierFiles
    settings: ExportSettings


@dataclass(frozen=True)
class Written:
    """`episodes` have the fingerprints that the export must show when it is read back.
    `header` is the card's, and `usage` its paragraph on the format.
    `read_back` takes the place of `check` before sealing, where files that were proved before need no new proof.
    `payload` goes into the manifest. With `training`, the card fills in the template `training-<format>.md`."""

    episodes: Sequence[Shipped]
    header: dict[str, Any]
    usage: str
    tables: dict[str, Table] = field(default_factory=dict)
    read_back: Check | None = None
    payload: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] | None = None


class Exporter(Protocol):
    def write(self, export: Export) -> Written:
        """Fills the staging folder."""

    def check(self, root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int) -> Examined:
        """Reads it back, before it is sealed and for `episeal check`."""
