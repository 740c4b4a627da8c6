"""Applies `on_error`, and stops a build whose records do not fit together."""

from typing import NoReturn

from episeal import files
from episeal.kinds import load_kind
from episeal.kinds.contract import Build
from episeal.model.codes import Code
from episeal.model.findings import Finding, Findings, UserError, having, summarise
from episeal.model.plan import Plan
from episeal.model.record import Record


def gate(plan: Plan) -> None:
    build, dataset = Build(plan), plan.dataset
    faults = [fault for record in build.records for fault in record.faults]
    if faults and dataset.on_error == "fail":
        fail(build, [], faults)
    findings = Findings()
    left_out = sum(map(_left_out, build.records))
    total = left_out + sum(episode.kept for record in build.records for episode in record.episodes)
    if not build.shipped:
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


def _left_out(record: Record) -> int:
    """A loss that cannot be counted in episodes counts as one."""
    return max(sum(episode.is_lost for episode in record.episodes), bool(record.faults))


def fail(build: Build, of_release: list[Finding], causes: list[Finding]) -> NoReturn:
    from episeal.report.page import write_failure  # only a failing gate pays for importing it

    results = build.plan.results
    files.write_text(results.failure, "")
    write_failure(build, of_release)
    earlier = f"The release at {results.link} is unchanged. " if results.link.exists() else ""
    raise UserError(f"{results.name}: no release was made. {earlier}See also {results.report}\n{summarise(causes)}")
