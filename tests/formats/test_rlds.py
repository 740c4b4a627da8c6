import json
import struct
import zlib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml

from episeal.cli.starter_recipe import start_project
from episeal.compile.reading import compile_reading
from episeal.formats import open_recording
from episeal.formats.rlds import folder, reader
from episeal.model.columns import to_numpy
from episeal.model.findings import BadInputError, Findings, MissingSettingError, having
from episeal.planning import batching
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source
from episeal.video.images import read_picture
from recordings import STATE, png, read_episodes, read_video, video_file
from remedies import paste, refusal, warnings
from rlds_files import TEXT, checked, image, record, tensor, write_rlds

ROOT, SHARD = "raw/cubes/1.0.0", "cubes-train.tfrecord-00000-of-00001"
SOURCE = {"path": ROOT, "fps": 5}
ENCODINGS = "rlds/tfds-encodings/encodings/1.0.0"


def read(root, dropped=(), **keys):
    """The episodes by number, and the faults by episode."""
    findings, source = Findings(repairing=True), Source.model_validate({"path": str(root), "fps": 5} | keys)
    recording = open_recording(
        compile_reading(Path(root), source, Dataset(name="set", sources=".", drop_features=list(dropped)), findings)
    )
    episodes = {episode.number: episode for episode in recording.episodes()}
    return episodes, {one.episode: f"{one.code}: {one.message}" for one in having("fault", findings)}


def test_every_encoding_that_tfds_wrote_keeps_its_values(data):
    episodes, faults = read(data / ENCODINGS)

    assert not faults
    for episode, e in zip(episodes.values(), (0, 3, 1, 2, 4), strict=True):
        t = np.arange(3 + e)
        state = np.stack([np.full(len(t), e), t, np.full(len(t), 0.1)], axis=1)
        expected = {
            "observation/state64": state.astype(np.float32),
            "observation/state64_bytes": state,
            "observation/pose_zlib": np.array([[[e, step], [2, 3]] for step in t], np.float32),
            "observation/small": np.tile(np.uint8([e, 255]), (len(t), 1)),
            "observation/big": (t.astype(np.uint64) + 2**63)[:, None],
            "observation/depth32": np.tile((e + t / 8).astype(np.float32)[:, None, None, None], (1, 24, 32, 1)),
            "action/open_gripper": (t % 2 == 0)[:, None],
        }
        for key, values in expected.items():
            np.testing.assert_array_equal(to_numpy(episode.rows[f"/{key}"]), values, strict=True)
        depths = [read_picture(cell["bytes"])[0, 0] for cell in episode.rows["/observation/depth16"].to_pylist()]
        assert depths == (1000 + 100 * e + t).tolist()
        colours = [one[0, 0].tolist() for one in episode.videos["/observation/plain_image"].read()]
        assert colours == [[200, 40 * e, 10 * step] for step in t]
        assert episode.tasks == [f"move cube {e} to the café"]
        assert episode.metadata["episode_metadata.outcome"] == ("success" if e % 2 else "failure")


def test_a_release_has_the_splits_and_metadata_and_names_what_it_cannot_hold(project, data):
    unwanted = ["observation.images.plain_image", "observation.images.wrist_image", "observation.mask"]
    depth = {"observation.images.depth16": "mm", "observation.depth32": "m"}
    source = {"path": str(data / ENCODINGS), "fps": 5, "episodes": [3, 4], "carry": "episode_metadata.*"}
    release = project.build(sources=[source], drop_features=unwanted, depth=depth, encoding={"codec": "h264"})

    table = pq.read_table(release.root / "meta/episodes").to_pydict()
    assert table["source_split"] == ["train", "val"]
    assert table["source_position"] == [3, 0]
    assert table["episode_metadata.episode_id"] == [2, 4]
    assert len(warnings(release, "source.not_carried")) == 2
    assert all(f"observation.{name}</code> is left out" in project.report for name in ("cloud", "points"))
    assert release.json("meta/splits/val.json") == [1]
    assert all(release.info["features"][name]["info"]["is_depth_map"] for name in depth)
    assert {"next.reward", "is_last", STATE} <= release.info["features"].keys()
    assert release.sheet[0]["record"] == "encodings/1.0.0"


def test_init_finds_the_datasets_and_asks_for_their_rate(project, data):
    start_project(Path("new"), [data / "rlds"])

    text = Path("new/config/config.yaml").read_text()
    sources = [dataset["sources"][0] for dataset in yaml.safe_load(text)["datasets"]]
    assert [Path(source["path"]).parent.name for source in sources] == ["bridge_dataset", "encodings"]
    assert text.count("fps:  # FILL IN") == 2
    assert "observation.images.image_0: video [64, 64, 3]" in text


def test_one_warning_gives_the_line_that_joins_every_part_of_an_action(project):
    parts = {f"action/part{number}": (tensor("int32"), np.full(3, number)) for number in range(6)}
    parts["action/gripper"] = tensor("bool"), np.array([True, False, True])
    parts["action/world_vector"] = tensor("float32", 2), np.full((3, 2), 0.25)
    write_rlds(ROOT, steps=lambda _: {"action": None} | parts)

    (warning,) = warnings(project.build(sources=[SOURCE]), "train.missing_feature")
    release = paste(project, warning["remedy"], "derive")

    assert not warnings(release, "train.missing_feature")
    assert np.array(read_episodes(release.root, "action")[0])[0].tolist() == [0.25, 0.25, 0, 1, 2, 3, 4, 5, 1]


def test_features_and_channel_order_apply(project):
    blue = png(np.full((16, 16, 3), [0, 0, 250], np.uint8))
    write_rlds(ROOT, {"train": [1]}, lambda _: {"observation/rgb": (image("uint8", -1, -1, 3), [blue] * 3)})
    features = {
        "observation.images.top": "observation/rgb",
        STATE: {"from": ["action", {"array": "observation/state", "slice": [1, 2]}], "names": ["a", "b", "c"]},
    }
    source = SOURCE | {"features": features, "channel_order": "bgr"}
    release = project.build(sources=[source], encoding={"codec": "h264"})

    assert np.array(read_episodes(release.root, STATE)[0])[2].tolist() == [0.5, 2.5, 2]
    assert np.abs(read_video(video_file(release.root))[0][8, 8] - np.array([250, 0, 0])).max() < 10


@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        ("observation/stat", "not a key of a step: .*observation/state"),
        ("cloud", "cannot be included: its shape varies"),
        ({"from": "action", "size": [8, 8]}, "`size` is only for flat rows"),
    ],
)
def test_a_mapping_that_cannot_be_followed_is_refused(tmp_path, mapping, expected):
    write_rlds(tmp_path, steps=lambda _: {"cloud": (tensor("float32", -1, encoding="bytes"), [b""] * 3)})
    with pytest.raises(BadInputError, match=expected):
        read(tmp_path, features={"x": mapping})


def test_the_rate_and_an_absent_task_must_be_given(tmp_path):
    write_rlds(tmp_path, steps=lambda _: {"language_instruction": None})
    with pytest.raises(MissingSettingError) as missing:
        read(tmp_path, fps=None)
    assert list(missing.value.examples) == ["fps", "task"]

    episodes, faults = read(tmp_path, relabel={1: "wipe"})
    assert episodes[1].tasks == ["wipe"]
    assert list(faults) == [0, 2]


@pytest.mark.parametrize("codes", [list("café 桌".encode()), list(map(ord, "café 桌"))])
def test_a_task_may_be_spelled_in_numbers(tmp_path, codes):
    spelled = tensor("int32", 16), np.tile(np.pad(codes, (0, 16 - len(codes))), (3, 1))
    write_rlds(tmp_path, steps=lambda _: {"language_instruction": None, "observation/instruction": spelled})
    assert read(tmp_path)[0][0].tasks == ["café 桌"]


def test_tasks_go_by_row_and_an_empty_one_is_never_made_up(project):
    texts = [["reach", "reach", "lift"], ["", "", ""], ["reach", " ", "lift"]]
    key = "observation/natural_language_instruction"
    write_rlds(ROOT, steps=lambda number: {"language_instruction": None, key: (TEXT, texts[number])})

    said = refusal(project, sources=[SOURCE])
    assert "is empty in 3 of its 3 steps" in said
    assert "is empty in 1 of its 3 steps" in said

    release = project.build(sources=[SOURCE | {"relabel": {1: "push"}, "tasks": {"": "wait"}}])
    tasks = [sorted(episode["tasks"]) for episode in release.manifest["episodes"]]
    assert tasks == [["lift", "reach"], ["push"], ["lift", "reach", "wait"]]


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


@pytest.mark.parametrize(
    ("damage", "lost", "expected"),
    [
        (lambda content, one: flip(content, one + 40), [1], "record 1 does not match its checksum"),
        (lambda content, one: flip(content, one + 1), [1], "the length of record 1 does not match"),
        (lambda content, one: content[:one] + bytes(one + 20) + content[2 * one + 20 :], [1, 2, 3], "damaged at"),
        (lambda content, one: content[: 2 * one], [2, 3], "ends after 2 records, but dataset_info.json lists 4"),
        (lambda content, _: content[:-1], [3], "cut short within record 3"),
        (lambda content, one: content[: 3 * one] + checked(struct.pack("<Q", 2**63)), [3], "cut short"),
        (lambda content, one: content[: 3 * one] + record(b"\xff\xff"), [3], "not a tf.train.Example"),
        (lambda content, one: content + content[:one], [None], "continues after the 4 records"),
        (lambda *_: b"version https://git-lfs.github.com/spec/v1\n", [0, 1, 2, 3], "file.lfs_pointer"),
    ],
)
def test_damage_costs_only_the_episodes_that_it_touches(tmp_path, damage, lost, expected):
    content = (write_rlds(tmp_path, {"train": [4]}) / SHARD).read_bytes()
    (tmp_path / SHARD).write_bytes(damage(content, len(content) // 4))

    episodes, faults = read(tmp_path)

    assert list(faults) == lost
    assert expected in faults[lost[-1]]
    assert {number: episode.tasks for number, episode in episodes.items()} == {
        number: [f"move cube {number}"] for number in range(4) if number not in lost
    }


GREY, DEEP = png(np.zeros((8, 8), np.uint8)), png(np.zeros((8, 8), np.uint16))


@pytest.mark.parametrize(
    ("node", "values", "expected"),
    [
        (tensor("uint8", 4, encoding="zlib"), [zlib.compress(bytes(10**7))] * 3, "does not hold the 4 bytes"),
        (tensor("uint8", 4, encoding="zlib"), [zlib.compress(bytes(4))[:-2]] * 3, "does not hold the 4 bytes"),
        (tensor("uint8", 4, encoding="zlib"), [b"no"] * 3, "not a zlib stream"),
        (tensor("float64", 2**27, encoding="zlib"), [b""] * 3, "file.limit: the episode's arrays take"),
        (tensor("float32", 2), np.zeros(5), "has 5 values"),
        (tensor("float32", 2), np.zeros(8), "has 4 steps, but the other keys have 3"),
        (tensor("float32"), np.zeros(3, int), "is stored as int64_list"),
        (tensor("uint8"), np.array([0, 256, 0]), "holds 256, which does not fit uint8"),
        (TEXT, [b"\xff"] * 3, "not UTF-8"),
        (image("uint16", 8, 8, 1), [DEEP, GREY, DEEP], "step 1 of `odd`: it does not hold uint16"),
        (image("uint16", 8, 9, 1), [DEEP] * 3, "it is 8x8, not 9x8"),
        (image("float32", 8, 8, 1), [GREY] * 3, "not an image of float32"),
    ],
)
def test_a_faulty_key_counts_unless_it_is_dropped(tmp_path, node, values, expected):
    write_rlds(tmp_path, {"train": [1]}, lambda _: {"odd": (node, values)})

    assert expected in read(tmp_path)[1][0]
    episodes, faults = read(tmp_path, dropped=["odd", "observation.images.odd"])
    assert list(episodes) == [0]
    assert not faults


def split(**keys):
    return {"splits": [{"name": "train", "shardLengths": ["3"]} | keys]}


@pytest.mark.parametrize(
    ("info", "expected"),
    [
        ({"fileFormat": "array_record"}, "'array_record', not TFRecord"),
        (split(filepathTemplate="../{DATASET}"), "outside the folder"),
        (split(filepathTemplate="/{DATASET}"), "outside the folder"),
        ({"name": "../cubes"}, "outside the folder"),
        (split(filepathTemplate="{DATASET.__class__}"), "not a valid shard name"),
        (split(filepathTemplate="{DATASET}", shardLengths=["1", "2"]), "the same name"),
        (split(shardLengths=["-1"]), "`shardLengths`"),
        (split(shardLengths=[str(10**30)]), "more than 10,000,000 episodes"),
        (split(shardLengths=["9000000"]), "too small to hold"),
        ({"splits": 3}, "`splits`"),
    ],
)
def test_a_description_that_makes_no_sense_is_refused(tmp_path, info, expected):
    write_rlds(tmp_path, info=info)
    with pytest.raises(BadInputError, match=expected) as refused:
        read(tmp_path)
    assert refused.value.file == "dataset_info.json"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"featuresDict": {"features": {"a": ' * 63 + "{}" + "}}}" * 63, "nested more than"),
        ("[]", "not a tree of TFDS features"),
        (json.dumps({"featuresDict": {"features": {"label": TEXT}}}), "not RLDS"),
    ],
)
def test_features_that_are_no_rlds_are_refused(tmp_path, text, expected):
    (write_rlds(tmp_path) / "features.json").write_text(text)
    with pytest.raises(BadInputError, match=expected):
        read(tmp_path)


def test_the_folder_above_a_version_gets_a_remedy_that_builds(project):
    write_rlds(ROOT)
    assert "end the source's path with `/*`" in refusal(project, sources=[{"path": "raw/cubes", "fps": 5}])
    assert project.build(sources=[{"path": "raw/cubes/*", "fps": 5}]).sheet[0]["record"] == "cubes/1.0.0"


def test_jobs_share_the_shards_and_what_is_lost_is_listed(project, monkeypatch):
    root = write_rlds(ROOT, {"train": [2, 2, 2], "val": [2]})
    (root / "cubes-train.tfrecord-00001-of-00003").unlink()
    with (root / "cubes-val.tfrecord-00000-of-00001").open("ab") as file:
        file.write(record(b""))
    opened, records = [], reader.Records
    monkeypatch.setattr(reader, "Records", lambda root, shard: opened.append(shard.file) or records(root, shard))
    monkeypatch.setattr(batching, "LOCAL_SHARE_SECONDS", 0.001)
    keys = {"sources": [SOURCE], "on_error": "skip", "max_skipped": 0.5}

    jobs = []
    release = project.build(cores=4, before={"convert": lambda plan: jobs.extend(plan.batches)}, **keys)

    assert sum(bool(batch.share) for batch in jobs) == 4
    assert len(opened) == len(set(opened)) == 4
    assert [episode["number"] for episode in release.manifest["episodes"]] == [0, 1, 4, 5, 6, 7]
    lost = [(fault["code"], fault["episode"]) for fault in release.findings("fault")]
    assert lost == [("file.missing", 2), ("file.missing", 3), ("episodes.unlisted", None)]
    assert project.clean_release() == release.root.name


def test_a_long_shard_is_divided(tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "PART_EPISODES", 2)
    write_rlds(tmp_path, {"train": [5, 0, 1]})
    assert folder.parts_of(tmp_path) == [range(1), range(1, 3), range(3, 5), range(5, 6)]


def test_only_what_is_seen_becomes_video(project):
    keys = {
        "observation/grey": (image("uint8", 16, 16, 1), [png(np.full((16, 16), 90, np.uint8))] * 3),
        "observation/depth": (image("uint8", 8, 8, 1), [GREY] * 3),
        "observation/rgba": (image("uint8", 16, 16, 4), [png(np.full((16, 16, 4), 90, np.uint8))] * 3),
        "observation/raw": (tensor("uint8", 16, 16, 3), np.full((3, 16, 16, 3), 90)),
    }
    write_rlds(ROOT, {"train": [1]}, lambda _: keys)

    release = paste(project, refusal(project, sources=[dict(SOURCE)], encoding={"codec": "h264"}), "features")

    assert release.info["features"]["observation.depth"]["dtype"] == "uint8"
    for camera in ("grey", "rgba", "raw"):
        frames = np.array(read_video(video_file(release.root, f"observation.images.{camera}")), int)
        assert np.abs(frames - 90).max() < 4
