"""The files in which a release describes itself. They hold no path, clock time or count of workers."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from episeal.model.episode_warnings import WARNINGS, EpisodeWarnings
from episeal.model.findings import Finding, having, some
from episeal.model.lazy import LazyList
from episeal.model.manifest import (
    EPISODE_COLUMNS,
    About,
    FileHash,
    Manifest,
    SourceEntry,
    episode_id,
)
from episeal.model.record import FileState
from episeal.recipe.labels import Label
from episeal.recipe.sheet_file import FINGERPRINT
from episeal.release.card import render_card
from episeal.release.croissant import CROISSANT, RECIPE_KEYS, croissant, missing_from
from episeal.release.listing import EpisodeListing, as_text
from episeal.release.published import hidden_ids, published_files, published_finding, published_recipe
from episeal.release.source_card import UNREADABLE
from episeal.storage import files, long_json
from episeal.storage.results import MANIFEST, VALIDATION
from episeal.work.build import Build
from episeal.work.carrying import Carrier
from episeal.work.contract import Proof

EPISODES = "provenance/episodes.csv"
RECIPE = "provenance/recipe.yaml"
PROVENANCE_FILES = (MANIFEST, VALIDATION, RECIPE, EPISODES, CROISSANT, "README.md")
ITEMS_HELD = 20_000  # of the sources' episodes and files


def _contents(states: dict[str, FileState]) -> dict[str, FileHash]:
    return {name: FileHash(sha256=state.sha256, bytes=state.bytes) for name, state in sorted(states.items())}


def _source_entry(build: Build, proof: Proof, hidden: dict[str, str], place: int) -> SourceEntry:
    record, source = build.records[place], build.plan.source_of(build.plan.entries[place])
    episodes = [
        replace(episode, kept=False, filtered=reason)
        if proof.left_out and (reason := proof.left_out.get(episode_id(record.id, episode.number)))
        else episode
        for episode in record.episodes
    ]
    # The gate has chosen which labels are published, and they are in the episodes' details.
    episodes = [replace(episode, labels={}) if episode.labels else episode for episode in episodes]
    carrier = Carrier(build.plan.dataset, source)
    used = {name: record.source_files[name] for name in published_files(record)}
    return SourceEntry(
        id=hidden.get(record.id, record.id),
        status=record.status,
        repo_id=source.repo_id,
        revision=source.revision,
        license=source.license or record.origin.get("license"),
        origin=carrier.origin(record.origin, ships=any(episode.kept for episode in episodes)),
        episodes=episodes,
        files=_contents(used),
        not_published={
            "files": len(record.source_files) - len(used),
            "attributes": len(build.withheld.get(record.id, ())),
        },
    )


def write_provenance(build: Build, proof: Proof, of_release: list[Finding], payload: dict[str, FileState]) -> list[str]:
    """Writes the provenance files. Returns summary lines about the metadata that only the user can add."""
    plan, root, hidden = build.plan, build.staging, hidden_ids(build.plan)
    excluded = [name for name in plan.excluded if name not in hidden]
    manifest = Manifest(
        name=plan.dataset.name,
        kind=plan.dataset.kind,
        repo_id=plan.dataset.repo_id,
        date=plan.date,
        about=About(**plan.dataset.model_dump(include=set(About.model_fields))),
        libraries=plan.release_libraries | plan.record_libraries(*plan.entries),
        payload=proof.payload,
        excluded=excluded,
        files=_contents(payload),
        made_by={name: link.record for name, link in sorted(build.links.items()) if link.record},
    )
    sources: Sequence[SourceEntry] = LazyList(len(plan.entries), partial(_source_entry, build, proof, hidden))
    if sum(record.episodes + record.source_files for record in build.summaries) <= ITEMS_HELD:
        sources = list(sources)  # the manifest, the sheet and the card all go through them
    findings = [published_finding(finding, hidden) for finding in build.findings_of_records() + of_release]
    lists = {"sources": sources, "findings": findings, "episodes": proof.episodes}
    manifest, listing = manifest.model_copy(update=lists), EpisodeListing(build, proof.episodes)
    long_json.write(root / MANIFEST, dict(manifest) | {"episodes": listing.for_manifest()})
    described = croissant(manifest, proof.tables, proof.examined.counts)
    validation = {
        "format_version": 1,
        "root": ".",
        "repo_id": plan.dataset.repo_id,
        "sources": sum(record.is_released for record in build.summaries),
        "excluded_datasets": excluded,
        **proof.validation,
        "proof": proof.features,
        "merge_manifest_sha256": files.sha256_of(root / MANIFEST),
        "checked": proof.examined.checked,
        "not_checked": proof.examined.not_checked,
        "croissant_missing": missing_from(described),
    }
    files.write_json(root / VALIDATION, validation)
    recipe = {"format_version": 1} | published_recipe(plan.release_settings(), hidden)
    files.write_text(root / RECIPE, yaml.safe_dump(recipe, sort_keys=False, allow_unicode=True))
    labels = build.load("labels", dict[str, dict[str, Label]]) if plan.dataset.kind == "lerobot" else {}
    of_left_out = build.load(WARNINGS, dict[str, list[str]]) if plan.dataset.kind == "lerobot" else {}
    _write_episode_sheet(root / EPISODES, manifest, listing, labels, of_left_out)
    files.write_json(root / CROISSANT, described)
    files.write_text(root / "README.md", render_card(manifest, proof))
    return list(_gaps(build, described))


def _gaps(build: Build, described: dict[str, Any]) -> Iterator[str]:
    if unread := [
        record.id
        for entry, record in zip(build.plan.entries, build.records, strict=True)
        if record.origin.get("license") == UNREADABLE and not build.plan.source_of(entry).license
    ]:
        yield f"The licence in the card of {some(unread)} cannot be read. Set `license` in the source."
    if keys := [f"`{RECIPE_KEYS[name]}`" for name in missing_from(described)]:
        yield f"To complete {CROISSANT}, set {', '.join(keys)} in the dataset."


def _write_episode_sheet(
    path: Path,
    manifest: Manifest,
    listing: EpisodeListing,
    labels: dict[str, dict[str, Label]],
    of_left_out: dict[str, list[str]],
) -> None:
    """Writes provenance/episodes.csv. The `labels` are listed for left-out episodes too.

    `of_left_out` has the warnings of the episodes that the gate left out, which are not among the manifest's.
    """
    further = listing.columns | dict.fromkeys(sorted({name for own in labels.values() for name in own}))
    columns = [*EPISODE_COLUMNS, *further, *([WARNINGS, FINGERPRINT] if manifest.kind == "lerobot" else [])]
    fingerprints, left_out = _of_sources(manifest)
    warnings = EpisodeWarnings(manifest.findings)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        for index, (record, number, row) in enumerate(listing.sheet_rows()):
            row[WARNINGS] = as_text(" ".join(warnings.of(record, number, index)))
            row[FINGERPRINT] = as_text(fingerprints[record].get(number))
            row.update(_as_texts(labels.get(episode_id(record, number), {})))
            writer.writerow(map(row.get, columns))
        for cells in left_out:
            if name := cells.get("episode_id"):
                codes = of_left_out.get(name) or warnings.of(cells["record"], cells["source_episode"])
                cells[WARNINGS] = " ".join(codes)
            row = _as_texts(cells | labels.get(cells.get("episode_id", ""), {}))
            writer.writerow(map(row.get, columns))


def _as_texts(cells: dict[str, Any]) -> dict[str, str]:
    return {column: as_text(cell) for column, cell in cells.items()}


def _of_sources(manifest: Manifest) -> tuple[dict[str, dict[int, str | None]], list[dict[str, Any]]]:
    """Returns the episodes' fingerprints, by record and number, and the sheet's rows for what is left out."""
    faults = defaultdict(list)
    for fault in having("fault", manifest.findings):
        faults[fault.record].append(fault)
    fingerprints, rows = {}, list[dict[str, Any]]()
    for source in manifest.sources:
        fingerprints[source.id] = {episode.number: episode.fingerprint for episode in source.episodes}
        rows += _left_out(source, faults[source.id])
    rows += [
        {"record": record, "status": "excluded", "reason": "the recipe leaves it out"} for record in manifest.excluded
    ]
    return fingerprints, rows


def _left_out(record: SourceEntry, faults: list[Finding]) -> Iterator[dict[str, Any]]:
    reasons = defaultdict(list)
    for fault in faults:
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
            FINGERPRINT: episode.fingerprint,
        }
    if reasons.get(None) and not (lost and record.status == "rejected"):
        yield {"record": record.id, "status": "skipped", "reason": "; ".join(reasons[None])}
