"""Applies the clauses of `where` that wait for the gate: those on cameras, on warnings and on the record's id."""

from collections import defaultdict

from episeal.assemble.cameras import JudgedCameras
from episeal.compile.reading import compile_selection
from episeal.convert.payload import Part, parts_of
from episeal.model.codes import Code
from episeal.model.episode_warnings import ABOUT_A_RELEASE, EpisodeWarnings
from episeal.model.findings import Findings, some
from episeal.model.names import suggestion
from episeal.recipe.conditions import RECORD
from episeal.storage.plan import Entry, Plan
from episeal.transforms.selection import unmet_at_gate
from episeal.work.build import Build

FULL_CHECK = "`check: {video: full}`"


def unmet_conditions(build: Build, cameras: JudgedCameras, findings: Findings) -> dict[str, dict[int, str]]:
    """Returns why `where` leaves episodes out, by record and then by number."""
    plan = build.plan
    reasons: dict[str, dict[int, str]] = defaultdict(dict)
    unmeasured: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for entry, record in zip(plan.entries, build.records, strict=True):
        selection = compile_selection(plan.source_of(entry), plan.dataset)
        if record.payload is None or not any(clause.waits_for_gate for clause in selection.clauses):
            continue
        needed = sorted({name for clause in selection.clauses for name in clause.camera_measures})
        labels = {episode.number: episode.labels for episode in record.episodes}
        found = (*record.findings, *cameras.warnings_of(record.id))
        warnings = EpisodeWarnings(finding for finding in found if finding.code not in ABOUT_A_RELEASE)
        for part in parts_of(plan.results, build.whole_record(entry)):
            for episode in part.episodes:
                cameras.add_measures(record.id, episode)
                if any(getattr(episode.measures, name, None) is None for name in needed):
                    names = ", ".join(f"`{name}`" for name in needed)
                    unmeasured[names, _how_to_measure(part, entry)][record.id] = None
                elif why := unmet_at_gate(
                    episode,
                    part.layout.fps,
                    selection,
                    record=record.id,
                    labels=labels[episode.number],
                    warnings=warnings.of(record.id, episode.number),
                ):
                    reasons[record.id][episode.number] = why
    for (names, remedy), ids in unmeasured.items():
        findings.add(Code.SOURCE_SETTING, f"`where` needs {names}, not measured in {some(list(ids))}", remedy=remedy)
    _refuse_unknown_records(plan, findings)
    return dict(reasons)


def _how_to_measure(part: Part, entry: Entry) -> str:
    elsewhere = "move that condition to the `where` of the other sources"
    if all(camera.is_depth for camera in part.layout.cameras.values()):
        return f"There is no colour camera to measure, so {elsewhere}."
    if entry.is_absent:
        return f"An archived record is not decoded again. Restore its source and set {FULL_CHECK}, or {elsewhere}."
    return f"Add {FULL_CHECK} to the dataset, which decodes every frame."


def _refuse_unknown_records(plan: Plan, findings: Findings) -> None:
    """With a mistyped id, `record != "..."` would keep what was meant to go."""
    ids = dict.fromkeys([*(entry.id for entry in plan.entries), *plan.excluded])
    clauses = [clause for level in plan.levels for clause in level.clauses]
    for part in (part for clause in clauses for part in clause.parts_of(RECORD)):
        if not any(part in record for record in ids):
            message = f"`where` looks for `{part}` in `record`, and no id has it: {suggestion(part, ids)}"
            findings.add(Code.SOURCE_SETTING, message, remedy="Correct it. It is plain text, and not a glob.")
    for name in (name for clause in clauses for name in clause.texts_for(RECORD)):
        if name not in ids:
            message = f"`where` has `{name}`, which is not a record: {suggestion(name, ids)}"
            findings.add(
                Code.SOURCE_SETTING, message, remedy='Correct it. For a part of an id, write `"part" in record`.'
            )
