"""Proves the staged release, writes its manifests, and gives it its permanent place."""

from episeal.checks.hub import check_hub_limits
from episeal.kinds import load_kind
from episeal.kinds.contract import Build, Proof
from episeal.model.findings import Finding, Findings, UserError, having
from episeal.model.record import FileState
from episeal.planning.ledger import Ledger
from episeal.planning.staleness import stored_damage
from episeal.release.provenance import write_provenance
from episeal.release.report import write_success
from episeal.release.sealing import seal_into
from episeal.runtime.parallel import in_order
from episeal.steps.gate import fail
from episeal.storage import files
from episeal.storage.plan import Plan, State, load_state


def seal(plan: Plan, threads: int = 1) -> None:
    build, results = Build(plan, threads), plan.results
    build.links = {name: (record, file) for name, (record, file) in build.note("links").items()}
    findings = Findings(earlier=map(Finding.model_validate, build.note("gate")))
    payload = _payload_states(build)
    with findings.catching():
        proof = load_kind(plan.dataset.kind).prove(build, findings)
    if faults := having("fault", findings):
        fail(build, list(findings), faults)

    check_hub_limits({name: state.bytes for name, state in payload.items()}, findings)
    write_provenance(build, proof, [_with_source(finding, proof) for finding in findings], payload)
    known = {name: state.sha256 for name, state in payload.items()}
    release, states = seal_into(plan, build.staging, results.releases, known, mend_all=plan.mend)

    earlier = load_state(results)
    previous = (earlier.previous if earlier.release == release.name else earlier.release) if earlier else None
    state = State(
        release=release.name,
        previous=previous,
        plan=plan.model_copy(update={"batches": [], "afresh": False, "mend": False}),
        records={record.id: record.identity for record in build.records},
        shipped={record.id: len(record.source_files) for record in build.shipped},
        files=states,
    )
    build.leave_note("summary", write_success(build, proof.examined, state))
    files.write_text(plan.folder / results.state.name, state.model_dump_json(by_alias=True))


def _with_source(finding: Finding, proof: Proof) -> Finding:
    if finding.episode is None or finding.episode >= len(proof.episodes):
        return finding
    return finding.model_copy(update={"message": f"{finding.message} (source: {proof.episodes[finding.episode].id})"})


def _payload_states(build: Build) -> dict[str, FileState]:
    """A file that a record wrote takes its hash from the record, so that damage is never sealed in."""
    results, records = build.plan.results, {record.id: record for record in build.shipped}
    ledger = Ledger(results)
    for record in records.values():
        if damage := stored_damage(results, record, ledger.holds):
            raise UserError(f"{results.name}: {record.id} is damaged: {damage}.\nRun a build, which converts it again.")

    def state(name: str) -> FileState:
        path = build.staging / name
        if name not in build.links:
            return files.state_of(path)
        record, file = records[build.links[name][0]], build.links[name][1]
        if not (path.samefile(build.stored(record, file)) or files.has_hash(path, record.files[file].sha256)):
            raise UserError(
                f"{results.name}: the copy at {path} differs from its original. Check the disk, and run again."
            )
        return record.files[file]

    names = list(files.list_files(build.staging).files)
    return dict(zip(names, in_order(state, names, build.threads), strict=True))
