"""Exports and descriptions, in the tools that they are for."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import damage
from episeal.demo.painting import write_painted_boxes
from field_files import FIELD, write_field
from recordings import DATA, STATE, TOP, WRIST, png, write_recording

BOTH = ["tsfile", "lerobot-v2.1"]


@pytest.mark.exhaustive
def test_lerobot_033_reads_every_item_of_a_v21_export(project, data, in_reader):
    recipes = [
        (
            {"sources": [str(data / "lerobot" / name) for name in ("v30_av1_*", "v30_h264", "v21_video")]},
            STATE,
            [TOP, WRIST],
        ),
        ({"sources": [str(data / "lerobot/*_images_state_actions")]}, "state", ["image", "wrist_image"]),
        (
            {
                "sources": [
                    str(write_recording("odd", gop=6, extra={"pose": np.ones((47, 2, 2)), "image_age": np.ones(47)}))
                ]
            },
            STATE,
            [TOP],
        ),
        ({"sources": [str(data / "real/cr5-flash-drive")]}, STATE, []),
    ]
    exports = [project.build(exports=BOTH, **recipe) and project.export("lerobot-v2.1") for recipe, _, _ in recipes]

    read = in_reader("lerobot21", "read_v21.py", *(export.root for export in exports))

    assert len(read[-1]["items"]) == 632
    for one, export, (_, state, cameras) in zip(read, exports, recipes, strict=True):
        assert (one["datasets"], len(one["items"])) == ("3.6.0", export.info["total_frames"])
        assert {state, *cameras} <= set(one["statistics"])
        for item in one["items"]:
            assert [item[camera]["stamp"] for camera in cameras] == [[*item[state][:3], n] for n in range(len(cameras))]


def test_lerobot_takes_a_splits_list(project, in_lerobot):
    write_recording("raw/a", lengths=[3] * 12)
    release = project.build(splits={"train": 0.5, "val": 0.5})
    assert in_lerobot(release.root)[0]["val_episodes"] == release.json("meta/splits/val.json") != []


def test_croissant_loads_and_reads_records_and_datasets_opens_a_tsfile(project, in_reader):
    write_recording(
        "raw/a", extra={"pose": np.ones((47, 2, 2)), "next.done": np.ones(47, bool), "a note": np.array(["é"] * 47)}
    )
    episodes = project.build(sources=["raw/a"], exports=BOTH, license="mit", authors="The lab", date="2026-01-02")
    roots = [episodes.root, *(project.export(form).root for form in BOTH)]
    write_field("raw/f.tar")
    write_painted_boxes(Path("raw/boxes"), seed=0, count=1)
    roots.append(project.build(sources=["raw/f.tar"], exports=[], kind="fields", field=FIELD).root)
    roots.append(project.build(sources=["raw/boxes"], kind="zarr", field=None).root)

    release, as_tsfile, as_v21, packs, stores = in_reader("croissant", "read_described.py", *roots)

    actions = pq.read_table(episodes.root / DATA)["action"].to_pylist()
    for read in (release, as_v21):
        rows = sorted(read["tables"]["frames"], key=lambda row: row["frames/index"])
        assert [row["frames/action"] for row in rows] == actions
        assert rows[0]["frames/pose"] == [[1, 1], [1, 1]]
    assert as_tsfile["series_lengths"] == [9, 12, 12, 14]
    assert [row["train/path"] for row in packs["tables"]["train"]] == ["data/f.tar.gz"]
    assert stores["tables"] == {}


def test_a_dataset_shaped_like_the_published_one_gives_its_record(project, data):
    published = json.loads((data.parent / "reference/tsfile-info.json").read_text())
    conversion, frames = published["tsfile_conversion"], published["total_frames"]
    extra = {"state": np.zeros((frames, 1), np.float32), "actions": np.ones((frames, 6), np.float32)}
    extra |= dict.fromkeys(("done", "is_success"), np.zeros(frames, np.int64))
    lengths = list(map(len, np.array_split(np.arange(frames), published["total_episodes"])))
    root = write_recording("raw/a", version="v2.0", lengths=lengths, cameras=(), extra=extra)
    picture = {"bytes": png(np.zeros((160, 160, 3), np.uint8)), "path": None}
    damage.change_table(
        root, lambda t: t.drop_columns([STATE, "action"]).append_column("image", pa.array([picture] * len(t)))
    )
    with damage.editing_json(root / "meta/info.json") as info:
        del info["features"][STATE], info["features"]["action"]
        info["features"] |= conversion["original_image_features"]
        info |= {key: published[key] for key in ("robot_type", "image_shape", "state_dim", "action_dim")}
    source = {"path": "raw/a", "repo_id": conversion["source_dataset"], "revision": conversion["source_revision"]}
    project.recipe(name=conversion["table_name"], sources=[source], exports="tsfile")

    project.run("--cores", "2")

    ours = json.loads(Path("results", conversion["table_name"], "exports/tsfile/meta/info.json").read_text())
    for record in (ours["tsfile_conversion"], conversion):
        for free_text in ("feature_source", "video_policy", "image_policy"):
            record[free_text] = bool(record[free_text])
        record["frame_image_alignment"]["relationship"] = True
    assert json.dumps(ours, indent=1) == json.dumps(published, indent=1)
