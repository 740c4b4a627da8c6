"""Recordings that other people published, and samples that real lerobot releases wrote."""

import json

import pyarrow.parquet as pq
import pytest

from episeal.model.findings import UserError
from project import faults
from recordings import DATA, write_recording

GR1_ABSENT_CAMERA = "observation.images.egoview"


def test_the_clean_control_raises_no_alarm(data):
    assert faults(data / "real/rebot-v30-stateonly", full=True) == set()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gr1-v20", rf"drop_features: \[{GR1_ABSENT_CAMERA}\]"),
        ("reachy-v30-novideo", r"drop_features: \[observation.image\]"),
        ("so101-v21-lfs", "git lfs pull.*`exclude`"),
    ],
)
def test_real_recordings_that_cannot_build_name_the_key_that_settles_it(project, data, name, expected):
    with pytest.raises(UserError, match=expected):
        project.build(sources=[str(data / "real" / name)])


def test_annotations_of_a_second_source_keep_their_text(project, data):
    gr1 = data / "real/gr1-v20"
    shown = ["annotation.human.action.task_description", "annotation.human.validity", "task_index"]
    rows = pq.read_table(gr1 / "data/chunk-000/episode_000000.parquet")[:47]
    extra = {
        name: rows[name].to_numpy() % 2 if name in shown else rows[name].to_numpy(False)
        for name in [*shown[:2], "next.reward", "next.done"]
    }
    write_recording("first", fps=20, cameras=(), extra=extra)
    cameras = [GR1_ABSENT_CAMERA, "observation.images.ego_view"]

    release = project.build(sources=["first", str(gr1)], drop_features=[*cameras, "action", "observation.state"])

    before = [json.loads(line)["task"] for line in (gr1 / "meta/tasks.jsonl").read_text().splitlines()]
    after = pq.read_table(release.root / "meta/tasks.parquet")["task"].to_pylist()
    source, merged = pq.read_table(gr1 / "data/chunk-000"), pq.read_table(release.root / DATA)[47:]
    for column in shown:
        assert merged[column] != source[column]
        assert [after[i] for i in merged[column].to_pylist()] == [before[i] for i in source[column].to_pylist()]


def test_validation_has_every_key_of_the_published_record(project, data):
    published = json.loads((data.parent / "reference/merge-validation.json").read_text())
    state = {"feature": "observation.state", "slice": [0, 3]}
    counters = dict.fromkeys(("skipped", "buffer_drops", "timeouts"), state)
    check = {
        "flags": dict.fromkeys(("ndi_valid", "ndi_tip_valid", "absolute_valid"), state),
        "agreements": {
            "absolute_translation": {"a": state, "b": state},
            "absolute_rotation": {"a": state, "b": state, "kind": "rotvec"},
        },
        "cameras": {"Cam2": counters | {"frame_age": state | {"unit": "ms"}}},
    }

    ours = project.build(sources=[str(data / "lerobot/v30_av1_[ab]")], check=check).validation

    assert ours.keys() >= published.keys()
    for key in ("videos", "camera_diagnostics", "stats_pre_repair_max_abs_error"):
        assert next(iter(ours[key].values())).keys() >= next(iter(published[key].values())).keys()
    assert ours["decoded_shapes"]["299"] == {
        "observation.images.top": [3, 96, 128],
        "observation.images.wrist": [3, 64, 96],
    }
