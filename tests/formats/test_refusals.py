"""A refusal gives the true causes and a remedy that works. A fault in what the recipe drops or replaces is none."""

import json
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import yaml

import damage
from episeal.model.codes import Code
from episeal.recipe.mapping import STREAM_KEYS
from field_files import FIELD
from project import faults, parse_recipe
from raw_files import actions, who, write_buffer, write_demos, write_hdf5
from recordings import DATA, STATE, assert_stamps_agree, video_file, write_recording
from remedies import LINE, paste, refusal

GIVEN = {"path": "raw/*", "fps": 10, "task": "fold"}


def change_info(root, change):
    info = json.loads((root / "meta/info.json").read_text())
    change(info)
    (root / "meta/info.json").write_text(json.dumps(info))


@pytest.mark.parametrize(
    ("name", "keys"),
    [("a.mat", {}), ("a.h5", {}), ("a.zarr.zip", {}), ("a.mat", {"kind": "fields", "field": FIELD})],
)
def test_a_matlab_file_is_called_one(project, name, keys):
    Path("raw").mkdir()
    scipy.io.savemat(f"raw/{name}", {"action": actions(0, 4)}, appendmat=False)
    said = refusal(project, **keys)
    assert "a MATLAB file" in said
    assert "Restore" not in said


def test_a_video_in_another_container_is_not_called_damaged(project):
    video_file(write_recording("raw/a", lengths=[4])).write_bytes(b"\x1a\x45\xdf\xa3" + bytes(100))
    assert "it is a Matroska or WebM video, not an MP4 file" in refusal(project)


@pytest.mark.parametrize(("layout", "declared"), [("v3.0", "v2.1"), ("v2.1", "v3.0"), ("v2.0", "v3.0")])
def test_a_wrong_version_is_repaired(project, layout, declared):
    root = write_recording("raw/a", version=layout)
    change_info(root, lambda info: info.update(codebase_version=declared))
    assert faults(root) == {"info.version"}
    release = project.build()
    assert len(assert_stamps_agree(release.root)) == 4
    assert release.codes("repair") == {"info.version"}


def test_all_causes_come_at_once(project):
    write_hdf5("raw/a.h5", {"joints": who(1, 0, 4), "waves": np.ones(4, complex), "grid": np.ones((4, *[1] * 6))})
    said = refusal(project)
    for cause in ("its fps or task", "none of its arrays is called action", "`waves`", "`grid`"):
        assert cause in said
    project.dataset["sources"] = [GIVEN | {"features": {"action": "joints"}}]
    assert paste(project, said, "drop_features").info["total_frames"] == 4


def unknown_filter(group):
    group.create_dataset("odd", (8, 3), "f4", chunks=(8, 3), compression=32123, allow_unknown_filter=True)
    group["odd"].id.write_direct_chunk((0, 0), b"packed")


def rare(group):
    if group.name.endswith("_2"):
        group["odd"] = np.ones(8)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (unknown_filter, "needs the HDF5 filter 32123"),
        (lambda group: group.update(odd=h5py.ExternalLink("other.h5", "/x")), "an external link"),
        (lambda group: group.update(odd=h5py.SoftLink("/nowhere")), "cannot be opened"),
        (lambda group: group.update(odd=np.ones(3)), "`odd` has 3 rows"),
        (rare, "which most episodes lack"),
    ],
)
def test_a_faulty_array_does_not_count_once_it_is_dropped(project, spoil, cause):
    with h5py.File(write_demos("raw/a.h5", "robomimic"), "a") as file:
        for group in file["data"].values():
            spoil(group)
    said = refusal(project, sources=[GIVEN | {"drop_features": ["observation.images.top"]}])
    assert cause in said
    assert paste(project, said, "drop_features").info["total_episodes"] == 3


def test_a_whole_episode_in_another_file_is_refused(project):
    with h5py.File(write_demos("raw/a.h5", "robomimic"), "a") as file:
        file["data/demo_3"] = h5py.ExternalLink("other.h5", "/x")
    assert "`data/demo_3` is an external link" in refusal(project, sources=[GIVEN])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda root: (root / "meta/tasks.parquet").unlink(),
        lambda root: damage.set_cell(root / DATA, 1, "task_index", 9),
        lambda root: damage.set_cell(root / DATA, 1, "task_index", 1),
    ],
)
def test_faulty_tasks_do_not_count_once_they_are_replaced(project, spoil):
    spoil(write_recording("raw/a", cameras=()))
    assert "task" in refusal(project)
    release = project.build(sources=[{"path": "raw/a", "task": "wave"}])
    assert [row["tasks"] for row in release.sheet] == ["wave"] * 4
    assert "tasks.ignored" in release.codes("repair")


def test_a_dropped_feature_may_have_an_invalid_declaration(project):
    change_info(write_recording("raw/a", cameras=()), lambda info: info["features"].update(audio={"dtype": "audio"}))
    assert "features.audio.shape" in refusal(project)
    assert STATE in project.build(drop_features=["audio"]).info["features"]


@pytest.mark.parametrize("name", ["absent, and: odd", "on"])
def test_the_remedy_for_an_oddly_named_feature_builds(project, name):
    declared = {name: {"dtype": "float32", "shape": [1]}}
    change_info(write_recording("raw/a", cameras=()), lambda info: info["features"].update(declared))
    assert name not in paste(project, refusal(project), "drop_features").info["features"]


def twice_numbered():
    write_hdf5("raw/a.h5", {f"data/demo_{number}/actions": actions(0, 4) for number in ("1", "01")})
    return {"sources": [dict(GIVEN)]}


def odd_rate():
    write_recording("raw/a", cameras=())
    return {"fps": 20}


def one_bad_episode():
    damage.set_cell(write_recording("raw/a", cameras=()) / DATA, 1, "action", [np.nan] * 3)
    return {}


def looks_ahead():
    write_recording("raw/a", cameras=())
    return {"derive": {"action": f"next({STATE})"}}


def text_in_a_buffer():
    write_buffer("raw/a.zarr", pictures=None, extra={"data/waves": np.ones(16, complex)})
    return {"kind": "zarr"}


def too_fast_for_av1():
    write_buffer("raw/a.zarr")
    return {"sources": [GIVEN | {"fps": 500}]}


@pytest.mark.parametrize(
    ("scene", "key"),
    [
        (twice_numbered, "episode_groups"),
        (odd_rate, "resample"),
        (one_bad_episode, "on_error"),
        (looks_ahead, "last_row"),
        (text_in_a_buffer, "arrays"),
        (too_fast_for_av1, "encoding"),
    ],
)
def test_a_remedys_line_builds(project, scene, key):
    assert paste(project, refusal(project, **scene()), key).manifest["episodes"]


def test_the_line_for_what_a_file_does_not_say_builds(project):
    write_buffer("raw/a.zarr", pictures=None)
    source = yaml.safe_load(re.search(r"as in (\{path: .*\})", refusal(project))[1])
    assert project.build(sources=[source | {"path": "raw/*"}]).info["fps"] == 50


@pytest.mark.parametrize("code", [code for code in Code if LINE.search(code.remedy)], ids=lambda code: code.id)
def test_the_lines_of_each_fixed_remedy_are_valid(code):
    for line in map(yaml.safe_load, LINE.findall(code.remedy)):
        fields = {"kind": "fields", "field": FIELD | line} if "clip" in line else None
        of_topic = {"sources": [{"path": "raw", "features": {"action": {"topic": "/a"} | line}}]}
        if line.keys() & {"shift_actions", "subtasks"}:
            line = {"sources": [{"path": "raw"} | line]}
        keys = of_topic if line.keys() <= STREAM_KEYS else fields or line
        assert parse_recipe({"datasets": [{"name": "set", "sources": ["raw"]} | keys]})
