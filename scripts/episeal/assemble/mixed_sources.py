"""Checks the sources that are themselves releases of several robots."""

from collections.abc import Iterable

from episeal.assemble.black_cameras import FLAG
from episeal.assemble.converted import Converted
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.recipe.dataset import Dataset


def report_mixed_sources(records: Iterable[Converted], dataset: Dataset, findings: Findings) -> None:
    for each in records:
        if each.layout is None:
            continue
        record, account = each.record.id, each.account
        # A camera without its old flag would get a new one, which would wrongly be true for its black frames.
        for camera in each.layout.cameras if dataset.missing_cameras else ():
            recorded = account.earlier(camera).recorded
            old, new = FLAG.format(recorded), FLAG.format(camera)
            if old not in account.received["source"]:
                continue
            if recorded in account.dropped:  # all its frames are black now
                if old not in account.dropped:
                    message = f"`{camera}` is dropped, but its flag still marks frames as real"
                    findings.add(Code.SOURCE_SETTING, message, record=record, remedy=f"Drop `{old}` too.")
            elif new in each.layout.features and (account.earlier(new).recorded != old or old in account.dropped):
                message = f"`{camera}` has lost the flag that marks its black frames"
                remedy = f"Keep `{old}`" + ("." if old == new else f", and rename it to `{new}`.")
                findings.add(Code.SOURCE_SETTING, message, record=record, remedy=remedy)
