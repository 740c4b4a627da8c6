"""At the gate: whether the records fit together, and the order in which their episodes are merged."""

from collections import defaultdict

from episeal.checks.rig import RigChecks
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.agreement import report_differences
from episeal.kinds.lerobot.bake import report_controllers
from episeal.kinds.lerobot.merge_order import MergeOrder
from episeal.kinds.lerobot.unused_settings import report_unused_settings
from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.recipe.splits import report_empty_splits


def admit(build: Build, findings: Findings) -> None:
    order, dataset = MergeOrder.decide(build, findings), build.plan.dataset
    report_unused_settings(build, order, findings)
    if not order.members:
        findings.add(Code.TOO_MANY_SKIPPED, "no episode is left to release")
    if dataset.splits:
        report_empty_splits(
            (member.kept.fingerprint.rows for member in order.members), dataset.shares, dataset.seed, findings
        )
    report_differences(order.layouts, findings)
    report_controllers(order, findings)
    if not findings.faulty_episodes:
        order.report_disagreements(findings)
        _report_codecs(order, findings)
        with findings.catching():
            RigChecks(dataset.check, order.layout)
    order.save()


def _report_codecs(order: MergeOrder, findings: Findings) -> None:
    for camera in order.layout.videos:
        users: dict[str, dict[str, None]] = defaultdict(dict)
        for member in order.members:
            users[member.payload.streams[member.kept.clips[camera].file].codec][member.record.id] = None
        if len(users) > 1:
            sides = "; ".join(f"{codec} in {some(list(records))}" for codec, records in users.items())
            findings.add(Code.VIDEO_CODECS, f"`{camera}` is {sides}")
