"""Checks the sources that are themselves releases of several robots."""

from collections.abc import Iterable

from episeal.assemble.black_cameras import FLAG
from episeal.assemble.converted import Converted
from episeal.assemble.robots import ROBOTS
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.recipe.dataset import Dataset


def report_mixed_sources(records: Iterable[Converted], dataset: Dataset, findings: Findings) -> None:
    for one in records:
        if one.layout is None:
            continue
        if ROBOTS in one.record.source_files:
            findings.add(Code.ROBOTS_LOST, f"the source's {ROBOTS} is not included", record=one.record.id)
        # A camera without its old flag would get a new one, which would wrongly be true for its black frames.
        for camera in one.layout.cameras if dataset.missing_cameras else ():
            old, new = FLAG.format(one.earlier_names(camera, dataset)[0]), FLAG.format(camera)
            dropped = one.dropping(dataset).features
            is_lost = one.earlier_names(new, dataset)[0] != old or old in dropped
            if one.earlier_names(camera, dataset)[0] in dropped:  # all its frames are black now
                if old in one.features and old not in dropped:
                    message = f"`{camera}` is dropped, but its flag still marks frames as real"
                    findings.add(Code.SOURCE_SETTING, message, record=one.record.id, remedy=f"Drop `{old}` too.")
            elif old in one.features and new in one.layout.features and is_lost:
                message = f"`{camera}` has lost the flag that marks its black frames"
                remedy = f"Keep `{old}`" + ("." if old == new else f", and rename it to `{new}`.")
                findings.add(Code.SOURCE_SETTING, message, record=one.record.id, remedy=remedy)
