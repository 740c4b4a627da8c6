"""Random valid datasets always pass, and damaged ones never do."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import damage
from project import Project, faults
from recordings import EPISODES, STATE, TOP, WRIST, assert_stamps_agree, read_items, write_recording

RIGS = st.fixed_dictionaries(
    {
        "cameras": st.sampled_from([(TOP,), (TOP, WRIST), ()]),
        "storage": st.sampled_from(["video", "video", "image"]),
        "fps": st.sampled_from([5, 15, 30, 50]),
    }
)
RECORDINGS = st.fixed_dictionaries(
    {
        "version": st.sampled_from(["v3.0", "v2.1", "v2.0"]),
        "lengths": st.lists(st.integers(1, 15), min_size=1, max_size=5),
        "tasks": st.lists(st.text(max_size=12), min_size=1, max_size=3, unique=True),
        "per_file": st.integers(1, 4),
        "gop": st.integers(1, 8),
    }
)


@settings(max_examples=12)
@given(RIGS, st.lists(RECORDINGS, min_size=1, max_size=3))
def test_valid_datasets_pass_and_merge_truly(rig, recordings):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for source, options in enumerate(recordings):
            assert faults(write_recording(f"raw/{source}", source=source, **rig, **options), full=True) == set()

        release = Project(Path(folder)).build()

        expected = [(source, n) for source, options in enumerate(recordings) for n in range(len(options["lengths"]))]
        assert assert_stamps_agree(release.root, rig["cameras"]) == expected
        for item in read_items(release.root):
            tasks = recordings[int(item[STATE][0])]["tasks"]
            assert item["task"] == tasks[int(item[STATE][1]) % len(tasks)]


def harm_at_random(root, random):
    """Something that changes what a reader gets, at a random place."""

    def pick(items):
        return items[random.integers(len(items))]

    table, videos = pick(sorted(root.glob("data/*/*.parquet"))), sorted(root.rglob("*.mp4"))

    def change_row(change):
        with damage.editing_rows(table) as rows:
            change(rows, int(random.integers(len(rows))))

    def add_to(column, amount):
        return lambda: change_row(lambda rows, row: rows[row].update({column: rows[row][column] + amount}))

    harms = [
        lambda: change_row(lambda rows, row: rows[row].update(action=[0, pick([np.nan, np.inf]), 0])),
        lambda: change_row(lambda rows, row: rows[row].update(action=[0, 1e6, 0])),
        lambda: change_row(lambda rows, row: rows.pop(row)),
        lambda: change_row(lambda rows, row: rows.insert(row, rows[row])),
        *(add_to(column, 1) for column in ("index", "frame_index", "episode_index", "task_index")),
        add_to("timestamp", 0.002),
        lambda: damage.truncate(table, random.uniform(0, 0.99)),
        table.unlink,
    ]
    if videos:
        harms += [pick(videos).unlink, lambda: damage.truncate(pick(videos), random.uniform(0, 0.99))] * 2
    if videos and (root / EPISODES).exists():
        harms += [lambda: damage.move_window(root, 0, pick([-1, 1]) * 6)] * 2
    pick(harms)()


@settings(max_examples=40)
@given(RIGS, RECORDINGS, st.integers(0, 2**32))
def test_damaged_datasets_never_pass(rig, options, seed):
    with tempfile.TemporaryDirectory() as folder:
        sound, random = write_recording(Path(folder, "sound"), **rig, **options), np.random.default_rng(seed)
        for attempt in range(4):
            harm_at_random(copy := shutil.copytree(sound, Path(folder, str(attempt))), random)
            assert faults(copy) != set()


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_no_damaged_byte_gives_a_traceback(tmp_path, version):
    root, random = write_recording(tmp_path / "set", version=version, lengths=[4, 4]), np.random.default_rng(0)
    noticed = 0
    for path in sorted(path for path in root.rglob("*.*") if path.is_file()):
        intact = path.read_bytes()
        for position in random.integers(min(len(intact), 900) if path.suffix == ".mp4" else len(intact), size=25):
            path.write_bytes(intact[:position] + bytes([random.integers(256)]) + intact[position + 1 :])
            noticed += bool(faults(root))
        path.write_bytes(intact)
    assert noticed > 30
