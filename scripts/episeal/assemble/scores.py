"""A release's `scores/`. A record stores each file's values as one more column of its rows, named after the file."""

import json
from collections.abc import Iterator
from contextlib import closing
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from episeal.assemble.merge_order import MergeOrder
from episeal.formats.lerobot import scores
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.record import ROWS
from episeal.model.scores import scored_as
from episeal.storage import parquet
from episeal.work.build import Build


def agreed_scores(build: Build, by_file: dict[str, dict[str, Any]], findings: Findings) -> dict[str, Any]:
    """Returns each file's columns and published `info`. `by_file` has those of each record that gives it scores."""
    agreed = {}
    for name, by_record in by_file.items():
        (first, reference), *others = by_record.items()
        remedy = f"Score them alike, give one's file another name, or {scores.leaving_out(name)}"
        for record, own in others:
            columns = _differing(reference["columns"], own["columns"])
            keys = _differing(reference["info"], own["info"])
            if columns:
                here, there = (side["columns"].get(columns[0], "absent") for side in (own, reference))
                message = f"the column `{columns[0]}` is {here} here, and {there} in {first}"
                findings.add(Code.SCORES_MISMATCH, message, record=record, file=name, remedy=remedy)
            elif keys:
                # The same model in another folder has another `provenance`, so only the user can tell.
                code = Code.SCORES_MISMATCH if "signals" in keys else Code.SCORES_MIXED
                message = f"its `info` differs from that in {first}, in `{'`, `'.join(keys)}`"
                findings.add(code, message, record=record, file=name, remedy=remedy, is_local=True)
        published = [build.carriers[record].score_info(own["info"]) for record, own in by_record.items()]
        # One `info` stands for all the sources, so each must publish a key, with the same value.
        info = {key: value for key, value in published[0].items() if all(own.get(key) == value for own in published)}
        agreed[name] = {"columns": reference["columns"], "info": info}
    return agreed


def _differing(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    return [key for key in sorted(one | other) if one.get(key) != other.get(key)]


def write_scores(build: Build, order: MergeOrder) -> None:
    dataset, end = build.plan.dataset, order.totals.end
    repo_id = scored_as(dataset.repo_id, dataset.name)
    identity = {"repo_id": repo_id, "total_episodes": end.episode, "total_frames": end.row}
    for name, described in order.totals.scores.items():
        metadata = scores.HEADER | {scores.DATASET_KEY: _json(identity), scores.INFO_KEY: _json(described["info"])}
        tables = _numbered(build, order, name)
        first = next(tables)
        with closing(parquet.RowWriter(build.staging / name, first.schema.with_metadata(metadata))) as writer:
            # lerobot's `merge_scores` needs a row group for each episode.
            writer.write_group(first)
            for table in tables:
                writer.write_group(table)


def _json(content: dict[str, Any]) -> bytes:
    """lerobot compares this text, so it has lerobot's spelling."""
    return json.dumps(content, sort_keys=True, separators=(",", ":")).encode()


def _numbered(build: Build, order: MergeOrder, name: str) -> Iterator[pa.Table]:
    """Yields the scored frames of each episode, with the release's numbers."""
    opened = lru_cache(1)(lambda sha256: parquet.RowFile(build.plan.results.stored(sha256), ROWS, [name]))
    first_index = 0
    for number, episode in enumerate(order.episodes()):
        if name in episode.scores:
            cells = opened(episode.rows_sha256).slice(episode.rows)[name].combine_chunks()
            frames = np.flatnonzero(cells.is_valid())
            keys = {"index": first_index + frames, "episode_index": np.full(len(frames), number), "frame_index": frames}
            values = pa.Table.from_struct_array(cells.drop_null())
            yield pa.table(keys | dict(zip(values.column_names, values.columns, strict=True)))
        first_index += episode.frames
