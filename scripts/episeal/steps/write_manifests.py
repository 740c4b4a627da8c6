"""Proves the staged release, and writes the files in which it describes itself."""

from pydantic import BaseModel

from episeal.checks.hub import check_hub_limits
from episeal.kinds import release_steps
from episeal.kinds.contract import Build, Examined, Proof
from episeal.model.findings import Finding, Findings, UserError, having, some
from episeal.model.manifest import FeatureProof
from episeal.model.record import FileState
from episeal.planning.ledger import Ledger
from episeal.planning.staleness import stored_damage
from episeal.release.provenance import PROVENANCE_FILES, write_provenance
from episeal.release.report import fail
from episeal.runtime.parallel import in_order
from episeal.storage import files
from episeal.storage.run_state import Task


class Proved(BaseModel):
    """For `seal`. `files` are as they were when they were proved."""

    examined: Examined
    features: dict[str, FeatureProof]
    files: dict[str, FileState]


def write_manifests(task: Task) -> None:
    build = Build(task.plan, task.threads)
    build.links = build.load("links", dict[str, tuple[str, str]])
    findings = Findings(earlier=build.load("gate", list[Finding]))
    for name in PROVENANCE_FILES:  # of an earlier attempt
        (build.staging / name).unlink(missing_ok=True)
    payload = _payload_states(build)
    with findings.catching():
        proof = release_steps(task.plan.dataset.kind).prove(build, findings)
    if faults := having("fault", findings):
        fail(build, list(findings), faults)
    if computed := [name for name, word in proof.features.items() if word == "computed"]:
        proof.examined.not_checked.insert(0, f"the values of {some(computed)}, which are computed")
        proof.examined.highlights.append(f"Computed, and so not proved: {some(computed)}.")
    check_hub_limits({name: state.bytes for name, state in payload.items()}, findings)
    write_provenance(build, proof, [_with_source(finding, proof) for finding in findings], payload)
    described = {name: files.state_of(build.staging / name) for name in PROVENANCE_FILES}
    build.save("proved", Proved(examined=proof.examined, features=proof.features, files=payload | described))


def _with_source(finding: Finding, proof: Proof) -> Finding:
    if finding.episode is None or finding.record or finding.episode >= len(proof.episodes):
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
        return files.state_of(path, sha256=record.files[file].sha256)

    names = list(files.list_files(build.staging).files)
    return dict(zip(names, in_order(state, names, build.threads), strict=True))
