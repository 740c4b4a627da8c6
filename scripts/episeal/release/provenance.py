"""The files in which a release describes itself. They hold no path, clock time or count of workers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pandas as pd
import yaml

from episeal.kinds.contract import Build, Proof
from episeal.model.findings import Finding
from episeal.model.manifest import EPISODE_COLUMNS, About, FileHash, Manifest, SourceEntry, episode_id
from episeal.model.record import FileState, Record
from episeal.release.card import render_card
from episeal.release.croissant import CROISSANT, croissant
from episeal.storage import files
from episeal.storage.results import MANIFEST, VALIDATION

EPISODES = "provenance/episodes.csv"
RECIPE = "provenance/recipe.yaml"
PROVENANCE_FILES = (MANIFEST, VALIDATION, RECIPE, EPISODES, CROISSANT, "README.md")
FORMULA_STARTS = ("=", "+", "-", "@")


def _contents(states: dict[str, FileState]) -> dict[str, FileHash]:
    return {name: FileHash(sha256=state.sha256, bytes=state.bytes) for name, state in sorted(states.items())}


def _source_entries(build: Build, records: list[Record]) -> Iterator[SourceEntry]:
    for entry, record in zip(build.plan.entries, records, strict=True):
        source = build.plan.source_of(entry)
        yield SourceEntry(
            id=record.id,
            status=record.status,
            repo_id=source.repo_id,
            revision=source.revision,
            license=source.license or record.origin.get("license"),
            origin=record.origin,
            episodes=record.episodes,
            files=_contents(record.source_files),
            not_carried=record.not_carried,
        )


def _as_released(record: Record, proof: Proof) -> Record:
    episodes = [
        episode.model_copy(update={"kept": False, "filtered": reason})
        if (reason := proof.left_out.get(episode_id(record.id, episode.number)))
        else episode
        for episode in record.episodes
    ]
    return record.model_copy(update={"episodes": episodes})


def write_provenance(build: Build, proof: Proof, of_release: list[Finding], payload: dict[str, FileState]) -> None:
    plan, root = build.plan, build.staging
    records = [_as_released(record, proof) for record in build.records]
    manifest = Manifest(
        name=plan.dataset.name,
        kind=plan.dataset.kind,
        repo_id=plan.dataset.repo_id,
        date=plan.date,
        about=About(**plan.dataset.model_dump(include=set(About.model_fields))),
        libraries=plan.release_libraries | plan.libraries,
        payload=proof.payload,
        sources=list(_source_entries(build, records)),
        excluded=plan.excluded,
        findings=[finding for record in build.records for finding in record.findings] + of_release,
        episodes=proof.episodes,
        files=_contents(payload),
        made_by={name: record for name, (record, _) in sorted(build.links.items())},
    )
    files.write_json(root / MANIFEST, manifest)
    validation = {
        "format_version": 1,
        "root": ".",
        "repo_id": plan.dataset.repo_id,
        "sources": len(build.shipped),
        "excluded_datasets": plan.excluded,
        **proof.validation,
        "proof": proof.features,
        "merge_manifest_sha256": files.sha256_of(root / MANIFEST),
        "checked": proof.examined.checked,
        "not_checked": proof.examined.not_checked,
    }
    files.write_json(root / VALIDATION, validation)
    files.write_text(
        root / RECIPE,
        yaml.safe_dump({"format_version": 1} | plan.release_settings(), sort_keys=False, allow_unicode=True),
    )
    files.write_text(root / EPISODES, _episode_sheet(manifest, records))
    files.write_json(root / CROISSANT, croissant(manifest, proof.tables))
    files.write_text(root / "README.md", render_card(manifest, proof))


def _as_text(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running a user's text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS) else cell


def _episode_sheet(manifest: Manifest, records: list[Record]) -> str:
    rows = [row for record in records for row in _left_out(record)]
    rows += [
        {"record": record, "status": "excluded", "reason": "the recipe leaves it out"} for record in manifest.excluded
    ]
    included = [
        dict(
            zip(
                EPISODE_COLUMNS,
                (e.id, e.record, e.number, "included", e.index, e.frames, " | ".join(e.tasks), ""),
                strict=True,
            )
        )
        | e.details
        for e in manifest.episodes
    ]
    table = pd.DataFrame(
        [{column: _as_text(cell) for column, cell in row.items()} for row in included + rows], dtype=object
    )
    return str(table.to_csv(index=False, lineterminator="\r\n"))


def _left_out(record: Record) -> Iterator[dict[str, Any]]:
    reasons = defaultdict(list)
    for fault in record.faults:
        reasons[fault.episode].append(f"{fault.code}: {fault.message}" + (f" ({fault.file})" if fault.file else ""))
    lost = [episode for episode in record.episodes if not episode.kept]
    for episode in lost:
        yield {
            "episode_id": episode_id(record.id, episode.number),
            "record": record.id,
            "source_episode": episode.number,
            "status": "filtered" if episode.filtered else "skipped",
            "frames": episode.frames,
            "reason": episode.filtered or "; ".join(reasons.get(episode.number) or reasons[None]),
        }
    if reasons.get(None) and not (lost and record.payload is None):
        yield {"record": record.id, "status": "skipped", "reason": "; ".join(reasons[None])}
