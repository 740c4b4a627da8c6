"""What an export must do, and what it is given."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from episeal.kinds.contract import Examined, Table
from episeal.model.episode import Recording
from episeal.model.findings import Findings
from episeal.model.manifest import Manifest, Shipped


@dataclass(frozen=True)
class Export:
    """`recording` is the release, opened."""

    recording: Recording
    manifest: Manifest
    staging: Path
    findings: Findings
    threads: int


@dataclass(frozen=True)
class Written:
    """`episodes` have the fingerprints that the export must show when it is read back.
    `header` is the card's, and `usage` its paragraph on the format."""

    episodes: list[Shipped]
    header: dict[str, Any]
    usage: str
    tables: dict[str, Table] = field(default_factory=dict)


class Exporter(Protocol):
    def write(self, export: Export) -> Written:
        """Fills the staging folder."""

    def check(self, root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int) -> Examined:
        """Reads it back, before it is sealed and for `episeal check`."""
