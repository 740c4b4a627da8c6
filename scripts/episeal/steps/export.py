"""Makes an export from the newest release, proves it by reading it back, and seals it in the same way."""

import shutil
from functools import partial
from pathlib import Path

from episeal.assemble.check import open_release
from episeal.checks.hub import check_hub_limits
from episeal.checks.seal import read_manifest
from episeal.exports.contract import Export, check_of, write_export
from episeal.exports.reuse import EarlierFiles
from episeal.exports.side_files import check_side_files
from episeal.model.codes import Code
from episeal.model.findings import Findings, UserError, counted, having, summarise
from episeal.model.manifest import FileHash, Manifest
from episeal.planning import keys
from episeal.planning.staleness import export_staleness
from episeal.recipe import plugins
from episeal.recipe.descriptors import Exporter
from episeal.release.card import render_export_card
from episeal.release.croissant import CROISSANT, croissant
from episeal.release.sealing import seal_into
from episeal.storage import files, long_json
from episeal.storage.ledger import Ledger
from episeal.storage.plan import ExportState, Plan, load_export_state
from episeal.storage.results import MANIFEST
from episeal.storage.run_state import Task

CARRIED = ("provenance/episodes.csv", "provenance/recipe.yaml", "provenance/licenses/", "provenance/transforms/")


def export(task: Task) -> None:
    plan, format_name, threads = task.plan, task.export, task.threads
    results, release = plan.results, plan.results.link.resolve()
    state = load_export_state(results, format_name)
    if state is None or plan.afresh or export_staleness(plan, format_name, release.name, Ledger(results).holds):
        staging = plan.folder / f"export-{format_name}"
        shutil.rmtree(staging, ignore_errors=True)
        home, key_of = results.sealed_exports(format_name), partial(keys.exported_key, plan, format_name)
        earlier = EarlierFiles(None if plan.afresh else state, home, Ledger(results), key_of)
        try:
            known, warnings = _write(plan, format_name, release, staging, threads, earlier)
            sealed, states = seal_into(task, staging, home, known, mend_all=True)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        state = ExportState(
            release=sealed.name,
            made_from=release.name,
            key=keys.export_key(plan, format_name, release.name),
            files=states,
            made=earlier.made,
        )
        linked = f", linking {counted(len(earlier.hashes), 'file')} of the last one" if earlier.hashes else ""
        task.say(f"{results.name}: exported {format_name}{warnings}{linked}: {sealed.absolute()}")
    state.run = plan.run
    files.write_text(plan.folder / results.export_state(format_name).name, state.model_dump_json())


def _write(
    plan: Plan, format_name: str, release: Path, staging: Path, threads: int, earlier: EarlierFiles
) -> tuple[dict[str, str], str]:
    """Returns the hashes of the payload, and a few words on any warnings."""
    exporter, findings, hashes = plugins.needed(Exporter, format_name), Findings(), {}
    settings = exporter.settings.model_validate(plan.dataset.exports[format_name].given)
    with findings.catching():
        of_release = read_manifest(release)
        recording = open_release(release, of_release.payload["labels"], Findings())
        export = Export(recording, of_release, staging, findings, threads, earlier, settings)
        written = write_export(exporter, export)
        manifest = _manifest(plan, of_release, format_name, release, staging, findings, earlier.hashes).model_copy(
            update={"episodes": written.episodes}
        )
        manifest.payload |= written.payload | {"settings": settings.given}
        if exporter.package:
            manifest.payload["plugin"] = exporter.package.name
        hashes = {name: content.sha256 for name, content in manifest.files.items()}
        read_back = Findings()
        with exporter.running():
            examined = (written.read_back or check_of(exporter))(
                staging, manifest, read_back, full=plan.dataset.check.video == "full", threads=threads
            )
        check_side_files(export, written, manifest, read_back)
        findings.extend(having("fault", read_back))
    if faults := having("fault", findings):
        raise UserError(
            f"{plan.dataset.name}: the {format_name} export was not made. The release stands.\n{summarise(faults)}"
        )
    long_json.write(staging / MANIFEST, dict(manifest))
    files.write_json(staging / CROISSANT, croissant(manifest, written.tables))
    files.write_text(staging / "README.md", render_export_card(manifest, examined, written, settings))
    for name, path in files.list_files(release).files.items():
        if name.startswith(CARRIED):
            files.share(path, staging / name)
    own = having("warning", findings)
    return (
        hashes,
        f", with {counted(len(own), 'warning')} ({', '.join(dict.fromkeys(found.code for found in own))})"
        if own
        else "",
    )


def _manifest(
    plan: Plan,
    of_release: Manifest,
    format_name: str,
    release: Path,
    staging: Path,
    findings: Findings,
    known: dict[str, str],
) -> Manifest:
    """A file that is shared with the release must still have the hash that was sealed."""
    sealed = {
        (release / name).stat().st_ino: content
        for name, content in of_release.files.items()
        if (release / name).exists()
    }
    contents = {}
    for name, path in files.list_files(staging).files.items():
        contents[name] = FileHash(sha256=known.get(name) or files.sha256_of(path), bytes=path.stat().st_size)
        if sealed.get(path.stat().st_ino, contents[name]) != contents[name]:
            findings.add(Code.SEAL_CHANGED, "the release's file is damaged", file=name)
    for name in of_release.score_files:
        if name not in contents:
            findings.add(Code.EXPORT_SCORES, "the export leaves out these scores of the release", file=name)
    check_hub_limits({name: content.bytes for name, content in contents.items()}, findings)
    return of_release.model_copy(
        update={
            "payload": of_release.payload | {"export": format_name, "release": release.name},
            "libraries": of_release.libraries | plan.libraries_by_export[format_name],
            "findings": [*of_release.findings, *findings],
            "files": contents,
            "made_by": {},
        }
    )
