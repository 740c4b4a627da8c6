"""The containers of bags, whole and damaged."""

import os
import shutil
import sqlite3
from pathlib import Path

import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType
from rosbags import rosbag1, rosbag2

from bags import JOINTS, MS, START, STATE, camera, joints, serialized, source, write_bag
from episeal.cli.starter_recipe import start_project
from episeal.formats.bags.bag import Bag
from episeal.model.findings import Findings
from episeal.recipe.loading import read_datasets
from recordings import read_episodes
from remedies import paste, refusal

TIMES = range(0, 6000, 10)
ROWS = list(range(0, 6000, 50))
ZSTD = rosbag2.CompressionFormat.ZSTD


def times_of(release):
    return [rows[:, 0].tolist() for rows in read_episodes(release.root, STATE)]


def test_every_container_gives_the_same_rows_and_is_left_as_it_is(project):
    messages = joints(TIMES[:100])
    write_bag("raw/plain.bag", messages)
    write_bag("raw/bz2.bag", messages, compression=[rosbag1.Writer.CompressionFormat.BZ2])
    write_bag("raw/lz4.bag", messages, compression=[rosbag1.Writer.CompressionFormat.LZ4])
    write_bag("raw/chunks.mcap", messages, compression=CompressionType.LZ4)
    write_bag("raw/by_file", messages, compression=[rosbag2.CompressionMode.FILE, ZSTD])
    (
        write_bag("raw/by_message", messages, compression=[rosbag2.CompressionMode.MESSAGE, ZSTD]) / "metadata.yaml"
    ).unlink()
    write_bag("raw/odd", messages).rename("raw/odd #1 %20")
    Path("raw/whole.mcap.zstd").write_bytes(zstandard.compress(write_bag("a.mcap", messages).read_bytes()))
    for number in range(11):
        write_bag(f"raw/split/split_{number}.mcap", messages[number * 9 : number * 9 + 9 + (number == 10)])
    before = sorted(Path("raw").rglob("*"))
    assert times_of(project.build(sources=source())) == [ROWS[:20]] * 9
    assert sorted(Path("raw").rglob("*")) == before
    Path("raw/split/split_4.mcap").unlink()
    assert "the recording lacks split 4" in refusal(project)


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a"])
def test_a_bag_that_was_cut_short_gives_its_intact_part_only_when_asked(project, name):
    path = write_bag(f"raw/{name}", joints(TIMES))
    path = path if path.is_file() else next(path.glob("*.db3"))
    os.truncate(path, int(path.stat().st_size * 0.7))
    assert "bag.incomplete" in refusal(project, sources=source())
    release = project.build(on_error="skip")
    (times,) = times_of(release)
    assert 30 < len(times) < 110
    assert times == ROWS[: len(times)]
    assert "The rest is lost" in release.findings("fault")[0]["message"]


def test_a_changed_byte_and_a_missing_message_are_found(project):
    path = write_bag("raw/a.mcap", joints(TIMES), compression=CompressionType.NONE)
    content = bytearray(path.read_bytes())
    content[content.index(b"waist", len(content) // 2)] ^= 1
    path.write_bytes(content)
    with sqlite3.connect(next(write_bag("raw/b", joints(TIMES)).glob("*.db3"))) as database:
        database.execute("DELETE FROM messages WHERE id = 7")
    database.close()
    told = refusal(project, sources=source())
    assert "crc validation failed" in told
    assert "only 599 of the 600 on /joint_states" in told


def test_messages_in_a_write_ahead_log_count(project):
    stored = next(write_bag("live", joints(TIMES[:50])).glob("*.db3"))
    database = sqlite3.connect(stored, isolation_level=None)
    database.execute("PRAGMA journal_mode = WAL")
    for _, name, ms, fields in joints(TIMES[50:100]):
        row = START + ms * MS, serialized(name, fields) + bytes(8)  # some recorders add such spare bytes
        database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", row)
    shutil.copytree("live", "raw/a", ignore=shutil.ignore_patterns("*.yaml", "*-shm"))
    database.close()
    assert times_of(project.build(sources=source())) == [ROWS[:20]]
    assert len(list(Path("raw/a").iterdir())) == 2


def test_init_lists_the_topics_and_writes_a_recipe_that_builds(project):
    commands = [("/arm/command", "std_msgs/msg/Float64MultiArray", ms, {"data": [ms]}) for ms in (0, 10, 20, 990)]
    for name, names in (("a", JOINTS), ("b", JOINTS[::-1])):
        write_bag(f"raw/{name}.mcap", joints(TIMES[:100], names=names) + camera(range(0, 1000, 50)) + commands)
    told = start_project(Path(), [Path("raw")])
    assert (
        "/top/image_raw/compressed: sensor_msgs/msg/CompressedImage, 20 messages, 20.0 Hz, clock offset +0.080 s"
        in told
    )
    assert "Fill in task" in told
    assert "does not give its task" in refusal(project, sources=[one.given for one in read_datasets(None)[0].sources])
    release = project.build(sources=[one.given | {"task": "wipe"} for one in read_datasets(None)[0].sources])
    assert times_of(release) == [ROWS[:20]] * 2
    assert {"action", "observation.images.top"} <= release.info["features"].keys()


@pytest.mark.parametrize(
    ("name", "messages"),
    [
        *[("wx200-waist", 11_621), ("pr2-joints", 1598), ("raspicam-jpeg", 33), ("sensor-msgs-mcap", 194)],
        *[("json-protobuf-mcap", 293), ("split-mcap", 6074), ("split-db3-no-metadata", 3177), ("talker-db3", 20)],
        *[("zstd-files", 775), ("zstd-messages", 1127)],
    ],
)
def test_every_message_of_a_public_bag_is_read(data, name, messages):
    findings = Findings()
    assert sum(1 for _ in Bag(data / "bags" / name, findings, None).messages()) == messages
    assert not list(findings)


def test_a_real_arm_with_custom_commands(project, data):
    features = {
        STATE: {"topic": "/wx200/joint_states", "names": ["waist", "shoulder"]},
        "action": {"topic": "/wx200/commands/joint_single", "clock": "receive", "max_age": 1.1},
    }
    release = project.build(sources=source(path=str(data / "bags/wx200-waist"), features=features))
    state, action = read_episodes(release.root, STATE)[0][:, 0], read_episodes(release.root, "action")[0]
    assert release.info["features"]["action"]["names"] == ["waist"]
    assert np.corrcoef(state, action)[0, 1] > 0.95


def test_init_cuts_at_long_pauses_and_keeps_numbered_recordings_apart(project):
    for number in (1, 2):
        write_bag(f"raw/wipe_{number}.mcap", joints([*range(0, 200, 10), *range(500, 700, 10), *range(9000, 9200, 10)]))
    start_project(Path(), [Path("raw")])
    (source,) = read_datasets(None)[0].sources
    assert (source.fps, source.features[STATE].max_age) == (30, 0.46)
    assert len(project.build(sources=[source.given | {"task": "wipe"}]).sheet) == 4


@pytest.mark.parametrize(("name", "zeros"), [("a", 0), ("a.bag", 9000)])
def test_a_last_message_that_zeros_have_spoiled_is_not_read(tmp_path, name, zeros):
    messages = [("/t", "std_msgs/msg/String", ms, {"data": "x" * 9000}) for ms in range(9)]
    path = write_bag(tmp_path / name, messages)
    stored = path if path.is_file() else next(path.glob("*.db3"))
    content = stored.read_bytes()
    if zeros:  # the recorder leaves its last chunk open, with no size
        size = content.rindex(b"\t\0\0\0size=") + 9
        content = content[:size] + bytes(8) + content[size + 8 :]
    stored.write_bytes(content[: content.rindex(b"x" * 200) + 100] + bytes(zeros))
    found = list(Bag(path, findings := Findings(), None).messages())
    assert found
    assert all(message.content.count(b"x") == 9000 for message in found)
    assert [finding.code for finding in findings] == ["bag.incomplete"]


def write_splits(names, start=0):
    """Each file has half a second."""
    for number, name in enumerate(names):
        write_bag(name, joints(range(start + 500 * number, start + 500 * (number + 1), 10)))


@pytest.mark.parametrize("form", ["{n}_pick_2026_06_01-10_{n:02}_17.mcap", "2024-01-01-10-{n:02}-00_{n}.bag"])
def test_splits_with_dates_are_one_recording(project, form):
    names = [f"raw/a/{form.format(n=number)}" for number in range(12)]
    write_splits(names)
    assert times_of(project.build(sources=source())) == [ROWS]
    assert "is only split 0 of a recording" in refusal(project, sources=source(path="raw/a/*"))
    Path(names[4]).rename(f"{names[4]}.gz")
    assert f"The folder holds {Path(names[4]).name}.gz" in refusal(project, sources=source())
    Path(f"{names[4]}.gz").unlink()
    told = refusal(project)
    assert "the recording lacks split 4" in told
    project.dataset["sources"] = source(path="raw/a/*_[0-9]*")
    assert len(paste(project, told, "accept").sheet) == 11


def test_first_splits_may_be_gone_if_the_metadata_agrees(project):
    names = [f"{number}_pick_2026_06_01-10_00_{5 * number}.mcap" for number in (9, 10)]
    write_splits(f"raw/a/{name}" for name in names)
    assert "starts with split 9" in refusal(project, sources=source())
    Path("raw/a/metadata.yaml").write_text(f"relative_file_paths: {names}")
    assert times_of(project.build()) == [ROWS[:20]]


def test_a_counter_that_is_back_at_zero_starts_another_recording(project):
    for hour, start in ((10, 0), (11, 3000)):
        write_splits([f"raw/a/2024-01-01-{hour}-0{number}-00_{number}.bag" for number in (0, 1)], start)
    assert times_of(project.build(sources=source())) == [ROWS[:20], ROWS[60:80]]
