"""Hashes the proved release, and gives it its permanent place."""

from contextlib import suppress

from episeal.model.findings import UserError, counted, some
from episeal.planning import keys
from episeal.planning.last_copies import earlier_versions, last_copies
from episeal.recipe.user_function import WITH_PATHS
from episeal.release.report import write_success
from episeal.release.sealing import seal_into
from episeal.steps.write_manifests import Proved
from episeal.storage import files
from episeal.storage.plan import Plan
from episeal.storage.results import SUMS
from episeal.storage.run_state import Task, command
from episeal.storage.state import ReleasedRecord, State, load_state
from episeal.work.build import Build, Link


def seal(task: Task) -> None:
    plan, results, build = task.plan, task.plan.results, Build(task.plan, task.threads)
    proved = build.load("proved", Proved)
    if not build.staging.exists():
        raise UserError(f"{results.name}: {build.staging} vanished after its proof. Run again.")
    for name, path in files.list_files(build.staging).files.items():
        was = proved.files.get(name)
        if name != SUMS and not (was and (files.is_untouched(path, was) or files.has_hash(path, was.sha256))):
            raise UserError(f"{results.name}: {path} changed after its proof. Run again.")
    known = {name: state.sha256 for name, state in proved.files.items()}
    links = build.load("links", dict[str, Link])
    flushed = {name for name, link in links.items() if _is_the_stores(build, name, link)}
    release, states = seal_into(task, build.staging, results.releases, known, mend_all=plan.mend, flushed=flushed)

    earlier = load_state(results)
    identities = {record.id: record.identity for record in build.summaries}
    checksums = build.load("checksums", dict[str, str])
    # The next run shows Snakemake the same jobs if it has nothing to do.
    batches = [batch.model_copy(update={"records": []}) for batch in plan.batches]
    once = {"batches": batches, "afresh": False, "remerge": False, "mend": False, "sheet": b""}
    records = {
        entry.id: ReleasedRecord(
            path=entry.path,
            identity=summary.identity,
            sha256=checksums[entry.id],
            is_archived=plan.source_of(entry).archived,
            ships=summary.ships,
            source_files=summary.source_files,
        )
        for entry, summary in zip(plan.entries, build.summaries, strict=True)
    }
    state = State(
        release=release.name,
        key=keys.release_key(plan, identities),
        settings_key=keys.release_settings_key(plan),
        previous=(earlier.previous if earlier.release == release.name else earlier.release) if earlier else None,
        run=plan.run,
        batches=batches,
        merge_jobs=plan.merge_jobs,
        records=records,
        plan=plan.model_copy(update=once).model_dump(mode="json", by_alias=True, context=WITH_PATHS),
        cached=[*build.load("cached", list[str]), *proved.cached],
        files=states,
    )
    proved.examined.highlights += [*_set_aside(plan, earlier), *_unread(links)]
    build.save("summary", write_success(build, proved.examined, proved.features, proved.findings, state))
    state.report = files.sha256_of(plan.folder / results.report.name)
    files.write_text(plan.folder / results.state.name, state.model_dump_json())


def _is_the_stores(build: Build, name: str, link: Link) -> bool:
    """Whether a staged file is a hard link. The store's files were flushed before a record or the cache named them."""
    with suppress(FileNotFoundError):
        return (build.staging / name).samefile(build.cache.path(link.state))
    return False


def _set_aside(plan: Plan, earlier: State | None) -> list[str]:
    """Return a note on the records that were replaced since the last release, and are last copies."""
    last_run = earlier.run if earlier else ""
    since = last_run.rpartition("-")[0]  # a run's id is its time, and a random end
    replaced = [record for record in earlier_versions(plan.results) if since <= record.replaced_in != last_run]
    kept = [record.id for record in last_copies(plan, replaced)]
    text = (
        f"Some episodes are no longer in their sources as they were built. They are kept as {some(kept)}. "
        'To release or discard them, see "Last copies" in docs/daily-use.md.'
    )
    return [text] if kept else []


def _unread(links: dict[str, Link]) -> list[str]:
    """Return a note on the linked files that were not read again.

    It depends on earlier builds, so it goes into the summary and the report, and not into the release.
    """
    linked = sum(link.is_old for link in links.values())
    text = (
        f"For {counted(linked, 'linked file')} of earlier builds, only size and modification time were checked. "
        f"To read every byte again: {command('audit')}"
    )
    return [text] if linked else []
