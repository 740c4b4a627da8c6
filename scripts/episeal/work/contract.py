"""The interface that each kind of dataset implements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from episeal.model.findings import Finding, Findings
from episeal.model.layout import Feature
from episeal.model.manifest import FeatureProof, Manifest, Shipped
from episeal.work.build import Build
from episeal.work.outcome import Outcome

if TYPE_CHECKING:
    from episeal.work.job import Job  # it imports the video libraries


class CameraFigures(NamedTuple):
    """One camera's timing, in one record if that is known. Each figure is None where the data cannot tell."""

    record: str | None
    camera: str
    delay_ms: int | None
    uncertainty_ms: int | None
    true_fps: float | None


@dataclass
class Examined:
    """The scope of a check: counts by noun, what was and was not checked, and figures to highlight."""

    counts: dict[str, int] = field(default_factory=dict)
    checked: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    highlights: list[str] = field(default_factory=list)
    episodes: list[dict[str, Any]] = field(default_factory=list)  # their measures, for `episeal check --json`
    cameras: list[CameraFigures] = field(default_factory=list)


class Table(NamedTuple):
    pattern: str
    columns: dict[str, Feature]


@dataclass
class Proof:
    """The result of verifying a staged release.

    `payload` goes into the manifest, `validation` into validation.json, `card` to the card's template, and `tables`
    into croissant.json. `left_out` says, by id, why valid episodes are not released. `features` says what was done to
    each feature.
    """

    examined: Examined
    episodes: Sequence[Shipped]
    payload: dict[str, Any]
    validation: dict[str, Any]
    card: dict[str, Any]
    tables: dict[str, Table] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    features: dict[str, FeatureProof] = field(default_factory=dict)


class Check(Protocol):
    def __call__(
        self, root: Path, manifest: Manifest | None, findings: Findings, *, full: bool, threads: int
    ) -> Examined: ...


class RecordSteps(NamedTuple):
    convert: Callable[["Job", Findings], Outcome]
    """Reads the source, and writes the record's files."""
    verify: Callable[["Job", Outcome, Findings], Outcome]
    """Reads the record's files back, and removes the episodes that fail."""


class ReleaseSteps(NamedTuple):
    admit: Callable[[Build, Findings], None]
    """Reports whether the records fit together, and which settings did nothing."""
    merge: Callable[[Build], None]
    """Writes the payload into the staging folder."""
    add_statistics: Callable[[Build], None]
    """Writes the statistics and summaries of the files that `merge` wrote."""
    prove: Callable[[Build, Findings], Proof]
    """Reads the staged release back, and compares it with the records' fingerprints."""
    report: Callable[[Build, list[Finding], Path | None], dict[str, Any]]
    """Returns the data for this kind's part of report.html. The release is None if the build failed."""
    recognises: Callable[[Path], bool]
    """Returns whether a folder without our manifest is a dataset of this kind."""
    check: Check
    """Implements `episeal check`."""
    make_files: Callable[[Build, Findings], None] = lambda _build, _findings: None
    """Runs before `merge`. Writes and verifies the files that the cache lacks, or this job's share of them."""
