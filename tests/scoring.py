"""Writes LeRobot datasets with scores. Each score repeats its row's state, which names the source's frame."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recordings import STATE, read_episodes, write_recording

FILE = "scores/sarm.v1.parquet"
SIGNALS = {"sarm.progress": {"description": "progress", "greater_is_better": True}}
INFO = {"signals": SIGNALS, "provenance": {"model": {"id": "/home/alice/secret"}}}


def is_scored(source, episode, frame):
    return source != 3 and episode != 2 and frame % 3 != 1


def scored(name="a", source=1, info=INFO, kind=np.float32, change=lambda table: table, totals=(), **keys):
    root = write_recording(f"raw/{name}", source=source, **{"cameras": ()} | keys)
    episodes = read_episodes(root, STATE)
    who = np.concatenate(episodes)[:, :3].astype(np.int64)
    columns = {"index": np.arange(len(who)), "episode_index": who[:, 1], "frame_index": who[:, 2]}
    columns |= {"sarm.progress": (who @ [10_000, 100, 1]).astype(kind), "who": who.tolist()}
    table = pa.table(columns).filter([is_scored(*row) for row in who.tolist()])
    identity = {"repo_id": "alice/secret", "total_episodes": len(episodes), "total_frames": len(who)} | dict(totals)
    header = {
        "format": "lerobot.scores",
        "schema_version": "1",
        "dataset": json.dumps(identity),
        "info": json.dumps(info),
    }
    metadata = {f"lerobot.scores.{key}": value for key, value in header.items()} | {"author": "secret"}
    (root / "scores").mkdir(exist_ok=True)
    pq.write_table(change(table.replace_schema_metadata(metadata)), root / FILE, row_group_size=5)
    return root
