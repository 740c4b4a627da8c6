"""Doubts that only the gate can raise, as they depend on the whole sheet or on `carry`."""

from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.manifest import episode_id
from episeal.work.build import Build


def raise_doubts(build: Build, findings: Findings) -> None:
    # In a column that has only marks for yes, a blank is how people say no.
    with_a_no = {
        label
        for entry in build.plan.entries
        for decision in entry.decisions.values()
        for label, value in decision.labels.items()
        if value is False and decision.keep is not False
    }
    unjudged: dict[str, list[str]] = {}
    for finding in build.findings_of_records():
        if finding.code == Code.VIDEO_AUDIO.id:
            message = "`carry` has `audio`, and this video must be cut or encoded, which loses its sound"
            findings.add(Code.CARRY_LOST, message, record=finding.record, file=finding.file)
        elif finding.code == Code.LABEL_BLANK.id and (label := finding.message.split("`")[1]) in with_a_no:
            unjudged.setdefault(label, []).append(episode_id(finding.record or "", finding.episode or 0))
    for label, episodes in unjudged.items():
        message = f"a formula would take `{label}` for false in {some(episodes)}, where it is blank. Other rows say no"
        findings.add(Code.LABEL_UNJUDGED, message)
