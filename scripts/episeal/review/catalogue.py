"""A release's episodes and their warnings, ranked by how much they need review."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from episeal.checks.seal import read_manifest
from episeal.model.codes import Code
from episeal.model.findings import Finding
from episeal.model.manifest import LABEL, episode_id
from episeal.model.measures import NEAR_DUPLICATE, Measures
from episeal.recipe.sheet_file import FINGERPRINT, text_of
from episeal.release.provenance import EPISODES

TEXTS = ["episode_id", "record", "status", "tasks", "reason", "split", NEAR_DUPLICATE, FINGERPRINT]
NUMBERS = ["episode_index", "frames", *Measures._fields]
WEIGHTS = {Code.STATE_FROZEN: 9, Code.SPIKE: 8, Code.NO_MOTION: 9, Code.BLACK: 8, Code.FROZEN: 8, Code.DUPLICATE: 6}
WEIGHTS |= {Code.SPLIT_LEAK: 6, Code.ODD_LENGTH: 5, Code.CAMERA_SWAPPED: 9, Code.REPEATED: 4}
OTHER_WEIGHT, COPY_WEIGHT = 1, 4
# For each measure: the remark for a value far above the rest, and for one far below.
OUTLIERS = {
    "frames": ("long", "short"),
    "idle_share": ("mostly idle", None),
    "largest_jump": ("large jump", None),
    "smoothness": (None, "jerky"),
    "tracking_error": ("tracks badly", None),
}
# Most episodes have none of these, so they count by their size and not against a median.
SHARE_WEIGHTS = {"frozen_share": 8, "dark_share": 8, "repeated_share": 4}
FEWEST_IN_A_TASK, FAR = 8, 3


def _is_shown(column: str) -> bool:
    return column in TEXTS or column in NUMBERS or column.startswith(LABEL)


class Catalogue:
    def __init__(self, root: Path) -> None:
        self.manifest = read_manifest(root)
        table = pd.read_csv(root / EPISODES, dtype=str, keep_default_na=False, usecols=_is_shown)
        self.labels = [name for name in table.columns if name.startswith(LABEL)]
        texts = [*TEXTS, *self.labels]
        table = table.reindex(columns=[*texts, *NUMBERS], fill_value="")
        table["camera_swapped"] = table["camera_swapped"].str.lower().map({"true": 1, "false": 0})
        self._table = table[texts].map(text_of).join(table[NUMBERS].apply(pd.to_numeric))
        listed = self._table[self._table["episode_id"] != ""]
        self.fingerprints: dict[str, str] = dict(zip(listed["episode_id"], listed[FINGERPRINT], strict=True))
        shipped = self._table[self._table["status"] == "included"]
        self.indices: dict[str, int] = dict(
            zip(shipped["episode_id"], shipped["episode_index"].astype(int), strict=True)
        )
        self.warnings = self._warnings(list(self.indices))

    def _warnings(self, ids: list[str]) -> dict[str, list[Finding]]:
        """Groups warnings by episode id.

        A record's findings use source numbers, and the release's use release indices.
        """
        found = defaultdict(list)
        for finding in self.manifest.findings:
            if finding.severity == "warning" and finding.episode is not None:
                if finding.record:
                    found[episode_id(finding.record, finding.episode)].append(finding)
                elif finding.episode < len(ids):
                    found[ids[finding.episode]].append(finding)
        return dict(found)

    def _deviations(self) -> pd.DataFrame:
        """Returns how far each measure is from the median of its task, in robust deviations. Rare tasks are pooled."""
        shipped = self._table[self._table["status"] == "included"]
        tasks, values = shipped["tasks"], shipped[list(OUTLIERS)]
        groups = tasks.where(tasks.map(tasks.value_counts()) >= FEWEST_IN_A_TASK, "")
        medians = values.groupby(groups).transform("median")
        spreads = 1.48 * (values - medians).abs().groupby(groups).transform("median")
        return ((values - medians) / (spreads + 0.1 * medians.abs() + 1e-9)).reindex(self._table.index).fillna(0)

    def as_columns(self) -> dict[str, list[Any]]:
        """Returns the episodes as columns: the released ones in order, and then those that were left out."""
        table, deviations = self._table, self._deviations()
        weights = {code.id: weight for code, weight in WEIGHTS.items()}
        codes = [
            list(dict.fromkeys(one.code for one in self.warnings.get(name, ())))
            for name in table["episode_id"].tolist()
        ]
        suspicion = np.array([sum(weights.get(code, OTHER_WEIGHT) for code in own) for own in codes], float)
        suspicion += COPY_WEIGHT * (table[NEAR_DUPLICATE] != "").to_numpy()
        for measure, weight in SHARE_WEIGHTS.items():
            suspicion += weight * table[measure].fillna(0).to_numpy(float)
        remarks: list[list[str]] = [[] for _ in codes]
        for measure, words in OUTLIERS.items():
            for sign, word in zip((1, -1), words, strict=True):
                far = (sign * deviations[measure].to_numpy()).clip(0, 2 * FAR) if word else np.zeros(len(codes))
                suspicion += far / FAR
                for row in np.flatnonzero(far >= FAR):
                    remarks[row].append(str(word))
        suspicion[table["status"] != "included"] = -1
        columns = {name: table[name].astype(object).where(table[name].notna(), None).tolist() for name in table.columns}
        return columns | {"warnings": codes, "remarks": remarks, "suspicion": suspicion.round(2).tolist()}
