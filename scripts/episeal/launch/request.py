"""What the user has asked of a run, in episeal's own terms."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

# Forcing one of these steps rewrites the data files, with their statistics and their proof.
REMERGING_STEPS = {"gate", "merge_files", "merge", "stats", "write_manifests"}
RELEASE_STEPS = {*REMERGING_STEPS, "seal", "publish"}


@dataclass(frozen=True)
class Request:
    """The purpose and the options of a run.

    A `graph` shows every step, and a `report` shows the steps of the last build. Only a `run` changes anything.

    `cores` is None if jobs go to a cluster queue. `environments` is the folder of the conda environments, if jobs use
    them. The targets `fetch` and `update` both set `fetches`, and `update` also sets `updates`.
    """

    purpose: Literal["run", "dry run", "summary", "graph", "report"] = "run"
    cores: int | None = 1
    environments: Path | None = None
    builds: bool = True
    regenerates_manifests: bool = False
    forced_steps: frozenset[str] = frozenset()
    forced_files: frozenset[Path] = frozenset()
    only_touches: bool = False
    keeps_work_files: bool = False
    fetches: bool = False
    updates: bool = False
