"""The gate's work: checks that the records fit together, and orders their episodes for the merge."""

from collections import defaultdict

from episeal.assemble.accounts import compare_with_accounts
from episeal.assemble.bake import report_controllers
from episeal.assemble.cameras import JudgedCameras
from episeal.assemble.conditions import unmet_conditions
from episeal.assemble.converted import converted_records, scopes_of
from episeal.assemble.doubts import raise_doubts
from episeal.assemble.effects import report_without_effect
from episeal.assemble.labels import judge_labels
from episeal.assemble.merge_order import VideoFile
from episeal.assemble.mixed_sources import report_mixed_sources
from episeal.assemble.ordering import Ordering
from episeal.assemble.remedies import remedy_for
from episeal.assemble.rig_formulas import formula_side
from episeal.assemble.trainability import report_untrainable
from episeal.assemble.units import report_mixed_units
from episeal.checks.rig import RigChecks
from episeal.convert.agreement import agreed, differences, merged_layout
from episeal.model.codes import Code
from episeal.model.episode_warnings import WARNINGS, EpisodeWarnings
from episeal.model.findings import Findings, some
from episeal.model.manifest import episode_id
from episeal.work.build import Build


def admit(build: Build, findings: Findings) -> None:
    dataset = build.plan.dataset
    cameras = JudgedCameras(build)
    order = _ordered(build, cameras, findings)
    records = converted_records(build, order)
    scopes = list(scopes_of(build, records))
    report_mixed_sources(records.values(), dataset, findings)
    compare_with_accounts(dataset, scopes, list(records.values()), findings)
    report_without_effect(build.plan, order, scopes, findings)
    raise_doubts(build, findings)
    judge_labels(build, findings)
    if not order.totals.data_files:
        findings.add(Code.TOO_MANY_SKIPPED, "no episode is left to release")
    order.splitter.report(order.totals.splits)
    if differing := differences(order.layouts):
        remedy = remedy_for(list(differing), order.layouts, records, dataset)
        for message in differing.values():
            findings.add(Code.SOURCE_MISMATCH, message, remedy=remedy)
    else:
        report_mixed_units(order, records, dataset, findings)
    report_controllers(order.heads, findings)
    if not findings.faulty_episodes:
        order.totals.layout = merged_layout(order.layouts, findings)
        order.totals.documents = agreed("", order.documents, findings)
        _drop_modality_of_one_robot(order, findings)
        _report_codecs(order.videos, findings)
        report_untrainable(order.totals.layout, dataset, findings)
        with findings.catching():
            RigChecks(dataset.check, order.totals.layout, formula_side)
    order.save()
    build.save("labels", order.episode_labels)


def _ordered(build: Build, cameras: JudgedCameras, findings: Findings) -> Ordering:
    """Applies `where`, and then `take`. An episode that they leave out keeps its warnings only in episodes.csv."""
    of_cameras = (finding for summary in build.summaries for finding in cameras.warnings_of(summary.id))
    warnings = EpisodeWarnings([*build.findings_of_records(), *of_cameras])
    unmet = unmet_conditions(build, cameras, findings)
    build.leave_out(unmet)
    order = Ordering(build, findings, cameras, unmet)
    build.leave_out(order.not_taken)
    left_out = {record: unmet.get(record, {}) | order.not_taken.get(record, {}) for record in unmet | order.not_taken}
    cameras.report(left_out, findings)
    codes = {
        episode_id(record, number): warnings.of(record, number) for record in left_out for number in left_out[record]
    }
    build.save(WARNINGS, codes)
    return order


def _drop_modality_of_one_robot(order: Ordering, findings: Findings) -> None:
    """Leaves out a modality.json that some records lack, if their channels may mean something else."""
    channels = [robot.channels for robot in order.totals.robots.values()]
    lacking = [record for record, documents in order.documents.items() if "modality" not in documents]
    if lacking and any(own != channels[0] for own in channels) and order.totals.documents.pop("modality", None):
        message = f"modality.json is left out, as the robots have different channels, and it omits {some(lacking)}"
        findings.add(Code.INFO_MODALITY, message, remedy="The `gr00t` export makes groups of its own.")


def _report_codecs(videos: list[VideoFile], findings: Findings) -> None:
    by_camera: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for file in videos:
        for piece in file.pieces:
            by_camera[file.camera][piece.stream.codec][piece.record] = None
    for camera, users in by_camera.items():
        if len(users) > 1:
            sides = "; ".join(f"{codec} in {some(list(records))}" for codec, records in users.items())
            findings.add(Code.VIDEO_CODECS, f"`{camera}` is {sides}")
