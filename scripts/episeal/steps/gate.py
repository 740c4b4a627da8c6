"""Applies `on_error`, and stops a build whose records do not fit together."""

from functools import partial

from episeal.checks.hub_licence import check_hub_licence
from episeal.kinds import release_steps
from episeal.model.codes import NEVER_SKIPPED, Code
from episeal.model.findings import LINES_SHOWN, Finding, Findings, UserError, having, some
from episeal.model.recipe_lines import recipe_line
from episeal.model.record import Record
from episeal.planning import keys
from episeal.planning.episode_numbers import overlong_ranges, unknown_episodes, unknown_records
from episeal.planning.misplaced_decisions import refuse_misplaced_decisions
from episeal.planning.overwriting import refuse_overwriting, refuse_renamed_sources
from episeal.recipe.idle_settings import idle_settings
from episeal.recipe.mistakes import RecipeError
from episeal.release.report import fail
from episeal.storage import files
from episeal.storage.plan import Size
from episeal.storage.run_state import Task
from episeal.storage.state import load_state
from episeal.work.build import Build
from episeal.work.carrying import unused_carry

SHIP_THE_REST = "\nTo release the rest and list what is left out, add `on_error: skip` to the dataset."


def gate(task: Task) -> None:
    plan = task.plan
    build, dataset = Build(plan, key_of=partial(keys.merged_key, plan)), plan.dataset
    converted = [entry for entry in plan.entries if entry.id in build.converted]
    refuse_overwriting(plan, converted)
    try:
        build.gather_records(keys.record_identity)
    except UserError:
        refuse_overwriting(plan, converted)  # NFS may show a refused draft only after that wait
        raise
    refuse_renamed_sources(plan, build.records)
    if dataset.kind == "lerobot":
        refuse_misplaced_decisions(plan, build.records, {record.id: record.identity for record in build.summaries})
    pairs = zip(plan.entries, build.records, strict=True)
    mistakes = [mistake for entry, record in pairs for mistake in unknown_episodes(plan, entry, record)]
    if mistakes := [*mistakes, *unknown_records(plan)]:
        raise RecipeError(mistakes)
    faults = [fault for record in build.records for fault in record.faults]
    if of_recipe := _recipe_faults(build):
        fail(build, [], faults if dataset.on_error == "fail" else of_recipe)
    if faults and dataset.on_error == "fail":
        is_partial = any(record.ships for record in build.summaries)
        fail(build, [], faults, SHIP_THE_REST if is_partial else "")

    findings = Findings(
        accepted={code for level in plan.levels for code in level.accept},
        accepted_by_record={entry.id: [*dataset.accept, *plan.source_of(entry).accept] for entry in plan.entries},
    )
    for message in idle_settings(dataset):
        findings.add(Code.SETTING_UNUSED, message)
    for entry, record in zip(plan.entries, build.records, strict=True):
        for message in overlong_ranges(plan, entry, record):
            findings.add(Code.SETTING_UNUSED, message)
    check_hub_licence(dataset.license, dataset.description, findings)
    for name, what in plan.passed_over.items():
        findings.add(Code.SOURCE_PASSED_OVER, f"`{name}` is {what}")
    left_out = sum(map(_left_out, build.records))
    total = left_out + sum(episode.kept for record in build.records for episode in record.episodes)
    if emptied := _emptied(build):
        remedy = f"Restore or mount them. To release without them, add {recipe_line('exclude', emptied[:LINES_SHOWN])}."
        findings.add(
            Code.SOURCE_VANISHED,
            f"the last release has {some(emptied)}, whose source files are now missing",
            remedy=remedy,
        )
    elif not any(record.ships for record in build.summaries):
        findings.add(Code.TOO_MANY_SKIPPED, "no episode is left to release")
    elif left_out > dataset.skips_allowed(total):
        findings.add(
            Code.TOO_MANY_SKIPPED,
            f"{left_out:,} of {total:,} episodes are left out, and max_skipped is {dataset.max_skipped}",
        )
    else:
        faults = []
        of_records = build.findings_of_records()  # with those of the episodes that `where` or `take` will leave out
        release_steps(dataset.kind).admit(build, findings)
        _report_unused_carry(build, findings)
        _doubt_stale_columns(build, findings)
        _report_unused_accept(build, of_records, findings)
    if own := having("fault", findings):
        fail(build, list(findings), faults + own)
    build.save_withheld()
    build.save("checksums", {record.id: record.sha256 for record in build.records})
    build.save("gate", list(findings))
    files.write_json(plan.results.size, _size(build))


def _report_unused_carry(build: Build, findings: Findings) -> None:
    for source, pairs in build.by_source():
        for message in unused_carry(source, [build.carriers[record.id] for _, record in pairs]):
            findings.add(Code.SETTING_UNUSED, message, is_local=True)


def _doubt_stale_columns(build: Build, findings: Findings) -> None:
    """A record keeps every column of its episode table. Only here is it known which of them are published."""
    for finding in build.findings_of_records():
        if finding.code == Code.EPISODES_COLUMN.id:
            findings.add(Code.EPISODES_STALE, finding.message, record=finding.record)


def _report_unused_accept(build: Build, of_records: list[Finding], findings: Findings) -> None:
    used = {finding.code for finding in (*of_records, *findings) if finding.is_accepted}
    for code in sorted({code for level in build.plan.levels for code in level.accept} - used):
        findings.add(Code.SETTING_UNUSED, f"`accept` has `{code}`, which no record raises")


def _recipe_faults(build: Build) -> list[Finding]:
    """Return the faults of the recipe. `on_error: skip` is for bad input, not for a setting that does not fit.

    If a file only lacks what a setting names, the setting is at fault when no record of that source has it.
    """
    faults = []
    for _, pairs in build.by_source():
        fits_some = any(record.payload is not None for _, record in pairs)
        for _, record in pairs:
            faults += [fault for fault in record.faults if fault.code in NEVER_SKIPPED]
            if record.is_recipe_mistake or not fits_some:
                faults += [fault for fault in record.faults if fault.code == Code.SOURCE_SETTING.id]
    return faults


def _size(build: Build) -> Size:
    stored = [file for record in build.records for file in record.files.items()]
    return Size(
        records=len(build.records),
        episodes=sum(len(record.episodes) for record in build.records),
        row_bytes=sum(state.bytes for name, state in stored if name.endswith(".parquet")),
        bytes=sum(state.bytes for _, state in stored),
    )


def _emptied(build: Build) -> list[str]:
    """Return the records that would drop out of the release because files are gone, as on an unmounted disk."""
    state = load_state(build.plan.results)
    before = {name: record.source_files for name, record in state.records.items() if record.ships} if state else {}
    return [
        record.id
        for record in build.records
        if record.payload is None and len(record.source_files) < before.get(record.id, 0)
    ]


def _left_out(record: Record) -> int:
    """Count a record's lost episodes. A loss that cannot be counted in episodes counts as one."""
    return max(sum(episode.is_lost for episode in record.episodes), bool(record.faults))
