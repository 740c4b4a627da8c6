"""Proves the staged release, and writes the files in which it describes itself."""

from functools import partial

from pydantic import BaseModel

from episeal.checks.hub import check_hub_limits
from episeal.kinds import release_steps
from episeal.model.findings import Finding, Findings, UserError, having, some
from episeal.model.manifest import FeatureProof
from episeal.model.record import FileState
from episeal.planning import keys
from episeal.release.provenance import PROVENANCE_FILES, write_provenance
from episeal.release.report import fail
from episeal.runtime.parallel import in_order
from episeal.runtime.progress import log
from episeal.storage import files
from episeal.storage.run_state import Task
from episeal.work.build import Build, Link
from episeal.work.contract import Examined, Proof


class Proved(BaseModel):
    """What this step hands to `seal`. `files` has each file's state when it was proved.

    `cached` has the keys of the cache entries from which the manifests were put together.
    """

    examined: Examined
    features: dict[str, FeatureProof]
    findings: list[Finding]
    files: dict[str, FileState]
    cached: list[str]


def write_manifests(task: Task) -> None:
    build = Build(task.plan, task.threads, key_of=partial(keys.merged_key, task.plan))
    log.info("%s: proving the release", task.plan.dataset.name)
    build.links = build.load("links", dict[str, Link])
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
    check_hub_limits(
        {name: state.bytes for name, state in payload.items()}, findings, can_join=any(map(_is_video, payload))
    )
    of_release = [_with_source(finding, proof) for finding in findings]
    gaps = write_provenance(build, proof, of_release, payload)
    proof.examined.highlights += gaps
    described = {name: files.state_of(build.staging / name) for name in PROVENANCE_FILES}
    build.save(
        "proved",
        Proved(
            examined=proof.examined,
            features=proof.features,
            findings=of_release,
            files=payload | described,
            cached=build.cached,
        ),
    )


def _with_source(finding: Finding, proof: Proof) -> Finding:
    if finding.episode is None or finding.record or finding.episode >= len(proof.episodes):
        return finding
    source = proof.episodes[finding.episode].id
    if finding.message.startswith(f"{source} "):
        return finding
    return finding.model_copy(update={"message": f"{finding.message} (source: {source})"})


def _is_video(name: str) -> bool:
    return name.startswith("videos/")


def _payload_states(build: Build) -> dict[str, FileState]:
    """Return each staged file's state. A linked file keeps its proved checksum, so damage is never sealed in."""
    dataset = build.plan.dataset.name

    def state(name: str) -> FileState:
        path, link = build.staging / name, build.links.get(name)
        if link is None:
            return files.state_of(path)
        if not build.cache.holds(link.state):
            cause = f"{link.record or 'the release'} is damaged: {name} no longer matches its checksum"
            raise UserError(f"{dataset}: {cause}.\nRun a build, which makes it again.")
        if not (path.samefile(build.cache.path(link.state)) or files.has_hash(path, link.state.sha256)):
            raise UserError(f"{dataset}: the copy at {path} differs from its original. Check the disk, and run again.")
        return files.state_of(path, sha256=link.state.sha256)

    names = list(files.list_files(build.staging).files)
    if lost := sorted(build.links.keys() - set(names)):
        raise UserError(f"{dataset}: {some(lost)} vanished from {build.staging}. Run again.")
    return dict(zip(names, in_order(state, names, build.threads), strict=True))
