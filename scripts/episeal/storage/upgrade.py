"""Turns what earlier versions stored into today's formats."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from episeal.model.findings import counted, some
from episeal.model.manifest import FIRST_FRAME, LAST_FRAME, Manifest, Shipped
from episeal.model.record import ROWS, Record
from episeal.recipe.sheet_file import FRAME, KEEP_FROM, KEEP_TO, SheetFile, text_of

if TYPE_CHECKING:
    from episeal.work.carrying import Carrier


def upgraded_state(content: dict[str, Any]) -> dict[str, Any]:
    """Versions 1 and 2 had the records' paths, and whether they were archived, only inside a copy of the plan."""
    if content["format_version"] >= 3:
        return content
    plan = content["plan"]
    for entry in plan["entries"]:
        entry.setdefault("overridden", entry.get("tailored"))  # its name in version 1
    records = {
        entry["id"]: {
            "path": entry["path"],
            "identity": content["records"][entry["id"]],
            "is_archived": plan["dataset"]["sources"][entry["source"]].get("archived", False),
            "ships": entry["id"] in content["shipped"],
            "source_files": content["shipped"].get(entry["id"], 0),
        }
        for entry in plan["entries"]
    }
    jobs = {key: plan[key] for key in ("run", "batches", "merge_jobs") if key in plan}
    return content | jobs | {"format_version": 3, "records": records}


def _is_copied_range(row: dict[str, str], is_resampled: bool) -> bool:
    """Whether a row's range was not typed, as it still fits the row's `frames`. Under `resample`, any range can fit."""
    numbers = [FRAME.fullmatch(text_of(row.get(name, ""))) for name in (KEEP_FROM, KEEP_TO, "frames")]
    if not all(numbers):
        return False
    first, last, frames = (int(number[1]) for number in numbers if number)
    return is_resampled or (last - first >= frames - 1 and (last - first) % max(frames - 1, 1) == 0)


def upgraded_sheet(file: SheetFile, is_resampled: bool) -> SheetFile:
    """In a copy of a provenance/episodes.csv of version 1, `keep_from` and `keep_to` may only describe the release.

    Such ranges are cleared. So is `frames`, or a range that is saved to that row later could pass for a copied one.
    """
    headings, copied = file.headings, 0
    if "source_episode" not in headings or FIRST_FRAME in headings or LAST_FRAME in headings:
        return file
    for cells, _ in file.rows[1:]:
        is_copied = _is_copied_range(dict(zip(headings, cells, strict=False)), is_resampled)
        cleared = ("frames", KEEP_FROM, KEEP_TO) if is_copied else ("frames",)
        cells[:] = ["" if heading in cleared else cell for heading, cell in zip(headings, cells, strict=False)]
        copied += is_copied
    if copied:
        what = f"the copied range of {counted(copied, 'row')} of {file.path}"
        file.notes.append(f"{what} is ignored. To apply one, clear its `frames`.")
    return file


def unchosen_in(manifest: Manifest, carrier: "Carrier") -> Iterator[str]:
    """Describe what a release of version 1 holds that was never chosen. The `carrier` must carry nothing."""
    if manifest.has_only_what_was_chosen:
        return
    side_files, left_out = Counter[str](), 0
    for source in manifest.sources:
        carrier.origin(source.origin, ships=True)
        side_files.update(source.not_carried)
        left_out += sum(not episode.kept for episode in source.episodes)
    trimmed, reworded, has_copies = 0, 0, False
    for episode in manifest.episodes:
        notes = dict(episode.origin.get("notes", {}))
        reworded += notes.pop("source_tasks", None) is not None
        carrier.notes(notes, notes, None)
        is_copied = any(clip["made"] in ("passed", "cut") for clip in episode.origin.get("videos", {}).values())
        trimmed += is_copied and episode.frames < episode.origin.get("source_frames", 0)
        has_copies |= is_copied
    if carrier.withheld:
        yield f"its sources' attributes and unknown keys, with their values: {', '.join(list(carrier.withheld)[:100])}"
    if side_files:
        yield f"the names of its sources' other files: {some(list(side_files))}"
    if reworded:
        yield f"the old wording of the tasks of {counted(reworded, 'episode')}"
    if trimmed:
        yield f"the trimmed pictures of {counted(trimmed, 'episode')}, in its video files"
    if left_out and has_copies:
        yield f"possibly pictures of the {counted(left_out, 'episode')} left out, in its video files"
    if has_copies:
        yield "any sound track and tags of the video files that it copied"


def upgraded_episode(episode: Shipped) -> Shipped:
    """Before 0.3.0, a manifest had no `source_steps`. They are filled in where they follow from the rest.

    0.1.0 had no trims, so its rows are taken for the source's frames. If it thinned them, `source_frames` tells that.
    """
    if "source_steps" in episode.origin:
        return episode
    if KEEP_FROM not in episode.details:
        origin = episode.origin | {"source_steps": [1], "source_frames": episode.frames}
        return episode.model_copy(update={"origin": origin, "details": episode.details | {KEEP_FROM: 0}})
    step, rest = divmod(episode.details[KEEP_TO] - episode.details[KEEP_FROM], max(episode.frames - 1, 1))
    return episode if rest else episode.model_copy(update={"origin": episode.origin | {"source_steps": [step or 1]}})


def has_statistics_of_robots(payload: dict[str, Any]) -> bool:
    """Before 0.4.0, an openpi export had only the statistics of all robots together."""
    return "robots" in payload


def lists_relative_channels(payload: dict[str, Any]) -> bool:
    """Before 0.4.0, an export for a trainer had them only in its card, and not in its manifest's payload."""
    return not payload.keys().isdisjoint(("mask", "absolute", "chosen_groups"))


def without_comparison(records: list[str]) -> str:
    """Describe the stores whose records have no `proof`."""
    return f"the values of {some(records)}, which episeal 0.1.0 compared only with its own output"


def upgraded_ledger(content: dict[str, Any]) -> dict[str, Any]:
    """Version 1 was the bare mapping of files."""
    return content if "format_version" in content else {"files": content, "damaged_releases": []}


def never_had_a_checksum(record: Record) -> bool:
    return record.format_version == 1


def settings_by_level(
    record: Record, planned: dict[str, Any], released: Callable[[], dict[str, Any] | None] = lambda: None
) -> dict[str, Any] | None:
    """Return the settings with which a record was converted, or None if all that is known is that they differ.

    Version 1 kept one mapping, in which a value of the dataset hid the source's. `released` gives the source's settings
    in the last release.
    """
    if record.format_version > 1:
        return record.settings
    is_hidden = bool(planned["source"].keys() & planned["dataset"].keys())
    if is_hidden and released() not in (None, planned["source"]):
        return None
    return planned if record.settings == planned["source"] | planned["dataset"] else None


def parts_inside(record: Record) -> list[dict[str, Any]]:
    """Before version 3, a record that was not large had its episodes in its payload, and no parts."""
    if record.parts or not record.payload:
        return []
    return [upgraded_part(record, {"payload": record.payload})]


def upgraded_part(record: Record, content: dict[str, Any]) -> dict[str, Any]:
    """Before version 3, a part's file had its episodes too. Its videos are not described, so the gate scans them."""
    if "payload" not in content:
        return content
    if (payload := content["payload"]) is None:
        return {"episodes": []}
    folder = payload.get("folder", "")
    last = payload["episodes"][-1]
    # Version 1 did not note the size of embedded images, so an episode gets its share of the file.
    has_images = any(feature["dtype"] == "image" for feature in payload["layout"]["features"].values())
    row_bytes = record.files[folder + ROWS].bytes // (last["first_row"] + last["frames"]) if has_images else 0
    episodes = [{"other_bytes": episode["frames"] * row_bytes} | episode for episode in payload["episodes"]]
    return {"folder": folder, "layout": payload["layout"], "episodes": episodes}
