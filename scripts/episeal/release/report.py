"""report.html, and the few lines with which a build ends."""

import contextlib
from collections import Counter
from typing import Any, NoReturn

from episeal.checks.seal import read_manifest
from episeal.kinds import release_steps
from episeal.model.codes import Code
from episeal.model.episode import COLOUR_SAMPLES
from episeal.model.findings import (
    SEVERITIES,
    BadInputError,
    Finding,
    UserError,
    by_code,
    counted,
    having,
    some,
    summarise,
)
from episeal.model.manifest import PROOF_MEANINGS, FeatureProof
from episeal.release.changes import changes_between
from episeal.release.left_out import left_out_of
from episeal.release.rendering import render
from episeal.storage import files
from episeal.storage.state import State
from episeal.work.build import Build
from episeal.work.contract import Examined

KINDS_IN_SUMMARY = 6
SPELT_OUT = ("train.", Code.CAMERA_DELAY.id)


def _page(build: Build, findings: list[Finding], **outcome: Any) -> str:
    kind = build.plan.dataset.kind
    return render(
        f"{kind}.html",
        plan=build.plan,
        records=build.summaries,
        groups={severity: by_code(having(severity, findings)) for severity in SEVERITIES},
        tally={severity: len(having(severity, findings)) for severity in SEVERITIES},
        payload=release_steps(kind).report(build, findings, outcome["release"]),
        **outcome,
    )


def fail(build: Build, of_release: list[Finding], causes: list[Finding], way_out: str = "") -> NoReturn:
    """Writes the report of a build that makes no release, and stops it."""
    results = build.plan.results
    findings = build.findings_of_records() + of_release
    samples = {
        record.id: record.origin[COLOUR_SAMPLES] for record in build.records if record.origin.get(COLOUR_SAMPLES)
    }
    # With `on_error: skip`, the faults of records stop nothing by themselves.
    stopping = set(causes)
    page = _page(
        build,
        findings,
        release=None,
        examined=None,
        changes=None,
        previous=None,
        colour_samples=samples,
        stopping=by_code(causes),
        tolerated=by_code([fault for fault in having("fault", findings) if fault not in stopping]),
    )
    files.write_text(results.report, page)
    earlier = f"The release at {results.link} is unchanged. " if results.link.exists() else ""
    raise UserError(
        f"{results.name}: no release was made. {earlier}See also {results.report}\n{summarise(causes)}{way_out}"
    )


def write_success(
    build: Build, examined: Examined, proofs: dict[str, FeatureProof], of_release: list[Finding], state: State
) -> str:
    """Leaves the report in the run's folder for `publish`, and returns the closing lines."""
    results = build.plan.results
    release = results.releases / state.release
    manifest, changes = read_manifest(release), None
    findings = build.findings_of_records() + of_release
    if state.previous:
        with contextlib.suppress(BadInputError):  # pruned, or damaged
            previous = read_manifest(results.releases / state.previous)
            changes = changes_between(previous, manifest)
    page = _page(
        build,
        findings,
        release=release,
        examined=examined,
        changes=changes,
        left_out=left_out_of(manifest),
        withheld=build.withheld,
        previous=state.previous,
        proofs=proofs,
        meanings=PROOF_MEANINGS,
    )
    files.write_text(build.plan.folder / results.report.name, page)

    sizes = ", ".join(counted(number, noun) for noun, number in examined.counts.items())
    records = counted(sum(record.is_released for record in build.summaries), "record")
    lines = [f"{results.name}: sealed {sizes} from {records}."]
    if changes:
        lines.append(f"  Since {state.previous}: {changes}.")
    if faults := having("fault", findings):
        rejected = counted(sum(record.status == "rejected" for record in build.summaries), "whole record")
        lost = counted(sum(record.lost for record in build.summaries), "episode")
        lines.append(f"  Left out: {lost}, {rejected} ({_kinds(faults)})")
    filters = sum((Counter(record.filters) for record in build.summaries), Counter[str]())
    lines += [f"  Filtered: {counted(number, 'episode')}, as {reason}" for reason, number in filters.most_common()]
    for severity in ("repair", "warning"):
        found = having(severity, findings)
        lines.append(f"  {counted(len(found), severity)}" + (f" ({_kinds(found)})" if found else ""))
    # These can waste a training run, so they are printed as well as shown in the report.
    untrainable = summarise(finding for finding in findings if finding.code.startswith(SPELT_OUT))
    lines += [f"    {line}" for line in untrainable.splitlines()]
    if names := list(dict.fromkeys(name for own in build.withheld.values() for name in own)):
        lines.append(f"  Not published: {some(names)}. The report shows them, and a source's `carry` publishes them.")
    if words := Counter(proofs.values()):
        shares = ", ".join(f"{words[word]:,} {word}" for word in PROOF_MEANINGS if word in words)
        lines.append(f"  Proof of {counted(len(proofs), 'feature')}: {shares}")
    lines += [f"  {line}" for line in examined.highlights]
    lines += [f"  Report:  {results.report.absolute()}", f"  Release: {release.absolute()}"]
    if build.plan.dataset.kind == "lerobot":
        lines.append(
            f"  Next: `episeal review {results.name}` shows its episodes, and its README.md says how to train."
        )
    return "\n".join(lines)


def _kinds(findings: list[Finding]) -> str:
    groups = by_code(findings)
    return ", ".join(f"{len(group):,} {group[0].code}" for group in groups[:KINDS_IN_SUMMARY]) + (
        ", ..." if groups[KINDS_IN_SUMMARY:] else ""
    )
