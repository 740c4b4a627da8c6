"""Applies `on_error`, and stops a build whose records do not fit together."""

from typing import NoReturn

from episeal.kinds import load_kind
from episeal.kinds.contract import Build
from episeal.model.codes import Code
from episeal.model.findings import Finding, Findings, UserError, having, some, summarise
from episeal.model.record import Record
from episeal.storage import files
from episeal.storage.plan import Plan, Size, load_state

SHIP_THE_REST = "\nTo release the rest and list what is left out, add `on_error: skip` to the dataset."


def gate(plan: Plan) -> None:
    build, dataset = Build(plan), plan.dataset
    faults = [fault for record in build.records for fault in record.faults]
    if faults and dataset.on_error == "fail":
        is_partial = any(record.payload for record in build.records)
        fail(build, [], faults, SHIP_THE_REST if is_partial else "")
    findings = Findings()
    left_out = sum(map(_left_out, build.records))
    total = left_out + sum(episode.kept for record in build.records for episode in record.episodes)
    if emptied := _emptied(build):
        remedy = f"Restore or mount them. To release without the record, add it to `exclude`, as in [{emptied[0]}]."
        findings.add(
            Code.SOURCE_VANISHED, f"{some(emptied)} shipped before, and has lost files that it needs", remedy=remedy
        )
    elif not build.shipped:
        findings.add(Code.TOO_MANY_SKIPPED, "no episode is left to release")
    elif left_out > dataset.skips_allowed(total):
        findings.add(
            Code.TOO_MANY_SKIPPED,
            f"{left_out:,} of {total:,} episodes are left out, and max_skipped is {dataset.max_skipped}",
        )
    else:
        faults = []
        load_kind(dataset.kind).admit(build, findings)
    if own := having("fault", findings):
        fail(build, list(findings), faults + own)
    build.leave_note("gate", list(findings))
    files.write_json(plan.results.size, _size(build))


def _size(build: Build) -> Size:
    stored = [file for record in build.shipped for file in record.files.items()]
    return Size(
        records=len(build.records),
        episodes=sum(len(record.episodes) for record in build.records),
        row_bytes=sum(state.bytes for name, state in stored if name.endswith(".parquet")),
        bytes=sum(state.bytes for _, state in stored),
    )


def _emptied(build: Build) -> list[str]:
    """Records that would drop out of the release whole because files are gone, as when a disk is not mounted."""
    state = load_state(build.plan.results)
    before = state.shipped if state else {}
    return [
        record.id
        for record in build.records
        if record.payload is None and len(record.source_files) < before.get(record.id, 0)
    ]


def _left_out(record: Record) -> int:
    """A loss that cannot be counted in episodes counts as one."""
    return max(sum(episode.is_lost for episode in record.episodes), bool(record.faults))


def fail(build: Build, of_release: list[Finding], causes: list[Finding], way_out: str = "") -> NoReturn:
    from episeal.release.report import write_failure  # only a failing gate pays for importing it

    results = build.plan.results
    files.write_text(results.failure, "")
    write_failure(build, of_release)
    earlier = f"The release at {results.link} is unchanged. " if results.link.exists() else ""
    heading = f"{results.name}: no release was made. {earlier}See also {results.report}"
    raise UserError(f"{heading}\n{summarise(causes)}{way_out}")
