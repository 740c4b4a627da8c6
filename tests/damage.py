"""Ways to damage a dataset of `recordings.write_recording`'s default shape: two files of two episodes."""

import hashlib
import json
import os
import shutil
from contextlib import contextmanager

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recordings import DATA, EPISODES, STATE, TOP, describe, read_video, video_file, write_tasks, write_video


def writable(path):
    """Sealed files are read-only."""
    if not os.access(path, os.W_OK):
        path.chmod(0o644)
    return path


@contextmanager
def editing_json(path):
    content = json.loads(path.read_text())
    yield content
    writable(path).write_text(json.dumps(content))


@contextmanager
def editing_rows(path):
    table = pq.read_table(path)
    rows = table.to_pylist()
    yield rows
    pq.write_table(pa.Table.from_pylist(rows, schema=table.schema), writable(path))


def change_table(root, change, pattern="data/*/*.parquet"):
    for path in root.glob(pattern):
        pq.write_table(change(pq.read_table(path)), path)


def replace_column(table, name, values):
    return table.set_column(table.column_names.index(name), name, values)


def set_info(root, **keys):
    with editing_json(root / "meta/info.json") as info:
        info.update(keys)


def set_feature(root, name, **keys):
    with editing_json(root / "meta/info.json") as info:
        info["features"].setdefault(name, {}).update(keys)


def set_cell(path, row, column, value):
    with editing_rows(path) as rows:
        rows[row][column] = value


def truncate(path, share=0.7):
    os.truncate(writable(path), int(path.stat().st_size * share))


def flip_bit(path, *, keep_time=True):
    writable(path)
    """In place, as a failing disk does: every hard link sees it."""
    status = path.stat()
    with path.open("r+b") as file:
        file.seek(status.st_size - 20)
        byte = file.read(1)[0]
        file.seek(-1, os.SEEK_CUR)
        file.write(bytes([byte ^ 1]))
    if keep_time:
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def corrupt_packet(path, frame, *, keep_framing=False):
    with av.open(str(path)) as container:
        packet = sorted((p for p in container.demux(video=0) if p.size), key=lambda p: p.pts)[frame]
        header = 3 if packet.stream.codec_context.codec.canonical_name == "av1" else 5
    kept = header if keep_framing else 0
    with path.open("r+b") as file:
        file.seek(packet.pos + kept)
        file.write(b"\xff" * (packet.size - kept))


def lfs_pointer(path):
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n")


def reseal(root):
    names = sorted(p.relative_to(root).as_posix() for p in root.rglob("*") if p.is_file() and p.name != "SHA256SUMS")
    lines = [f"{hashlib.sha256((root / name).read_bytes()).hexdigest()}  {name}\n" for name in names]
    (root / "SHA256SUMS").write_text("".join(lines))


def refilm(root, change):
    write_video(video_file(root), change(read_video(video_file(root))))


def move_window(root, episode=0, frames=1):
    with editing_rows(root / EPISODES) as entries:
        for end in ("from", "to"):
            entries[episode][f"videos/{TOP}/{end}_timestamp"] += frames / 30


def swap_windows(root):
    with editing_rows(root / EPISODES) as entries:
        for key in (f"videos/{TOP}/from_timestamp", f"videos/{TOP}/to_timestamp"):
            entries[0][key], entries[1][key] = entries[1][key], entries[0][key]


def _actions(root):
    table = pa.concat_tables(pq.read_table(path) for path in sorted(root.glob("data/*/*.parquet")))
    return np.array(table["action"].to_pylist()), table["episode_index"].to_numpy()


def statistics_of_half(root):
    actions, _ = _actions(root)
    with editing_json(root / "meta/stats.json") as statistics:
        statistics["action"] = describe(actions[: len(actions) // 2]) | {"count": [len(actions)]}


def averaged_quantiles(root):
    actions, episodes = _actions(root)
    parts = [describe(actions[episodes == episode]) for episode in np.unique(episodes)]
    with editing_json(root / "meta/stats.json") as statistics:
        for key in ("q01", "q10", "q50", "q90", "q99"):
            statistics["action"][key] = np.mean([part[key] for part in parts], axis=0).tolist()


def one_nan(root):
    with editing_rows(root / DATA) as rows:
        rows[15][STATE][3] = float("nan")


def wrong_task(root):
    with editing_rows(root / DATA) as rows:
        for row in rows[:12]:
            row["task_index"] = 1


def gap_in_index(root):
    with editing_rows(root / DATA) as rows:
        for row in rows[5:]:
            row["index"] += 1


def swap_rows(path, first, second):
    with editing_rows(path) as rows:
        rows[first], rows[second] = rows[second], rows[first]


# The faults that published checkers were tried on, by the code that must report each.
IN_ANY_DATASET = {
    "window moved one frame": (move_window, "video.window"),
    "mp4 cut to 70%": (lambda root: truncate(video_file(root)), "video.truncated"),
    "statistics of half the data": (statistics_of_half, "stats.wrong"),
    "averaged quantiles": (averaged_quantiles, "stats.wrong"),
    "one NaN": (one_nan, "rows.value"),
    "gap in index": (gap_in_index, "rows.index"),
    "wrong but existing task": (wrong_task, "tasks.mismatch"),
    "task not in the table": (lambda root: set_cell(root / DATA, 3, "task_index", 9), "tasks.unknown"),
    "wrong data pointer": (lambda root: set_cell(root / EPISODES, 1, "data/file_index", 1), "episodes.pointer"),
    "wrong video pointer": (lambda root: set_cell(root / EPISODES, 0, f"videos/{TOP}/file_index", 1), "video.window"),
    "LFS pointer": (lambda root: lfs_pointer(video_file(root)), "file.lfs_pointer"),
    "parquet without footer": (lambda root: truncate(root / DATA, 0.9), "file.unreadable"),
}
ONLY_IN_A_FULL_CHECK = {
    "corrupt packet": (lambda root: corrupt_packet(video_file(root), 3, keep_framing=True), "video.decode")
}
ONLY_IN_A_RELEASE = {
    "pictures shifted one frame": (lambda root: refilm(root, lambda p: [p[0], *p[:-1]]), "proof.pictures"),
    "two episodes' video swapped": (swap_windows, "proof.pictures"),
}
# What lerobot's loader opens without a word.
SILENT_IN_LEROBOT = {
    "declared column missing": (lambda root: change_table(root, lambda t: t.drop_columns("action")), "feature.missing"),
    "total_frames too small": (lambda root: set_info(root, total_frames=20), "info.totals"),
    "stray parquet": (lambda root: shutil.copy(root / DATA, root / "data/chunk-000/copy.parquet"), "file.stray"),
    "task rows out of order": (
        lambda root: write_tasks(root / "meta/tasks.parquet", ["open the drawer", "pick the cube"], [1, 0]),
        "tasks.layout",
    ),
    "episode rows out of order": (lambda root: swap_rows(root / EPISODES, 0, 1), "episodes.order"),
}
