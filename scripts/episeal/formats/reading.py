"""What a reader is asked to do."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic

from typing_extensions import TypeVar

from episeal import ops
from episeal.model.findings import Findings
from episeal.model.scope import Scope

Settings = TypeVar("Settings", covariant=True, default=Any)


@dataclass(frozen=True)
class Reading(Generic[Settings]):
    """A request to open a source.

    The reader passes over the `dropped` features, and need not supply those that the recipe has `made`. An episode
    needs no task of its own if `tasks` gives it one. `selection` only spares work: later steps choose the episodes.
    If `may_pass_video` is false, rendered video is decoded into frames. Temporary files go into `scratch`, or else
    into the system's temporary folder. A record that shares its folder with others has a `scope`.
    """

    path: Path
    settings: Settings
    findings: Findings
    dropped: frozenset[str] = frozenset()
    made: frozenset[str] = frozenset()
    tasks: ops.Relabel = field(default_factory=ops.Relabel)
    selection: ops.Selection = field(default_factory=ops.Selection)
    may_pass_video: bool = True
    scratch: Path | None = None
    scope: Scope | None = None
