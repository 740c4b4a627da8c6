"""`kind: zarr`."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import damage
from episeal.demo.painting import write_painted_boxes
from episeal.model.findings import BadInputError, UserError
from episeal.packs.zarr import convert, strokes
from episeal.packs.zarr.trajectory import read_trajectory
from episeal.recipe.stores import Preprocessing
from project import codes, faults
from raw_files import write_buffer, write_zarr

pytestmark = pytest.mark.integration

SCHEMA = {"kind": "zarr", "schema": "3dcov-train-v1"}
LENGTHS = [17, 23, 19]


def coverage_buffer(path, change=id):
    random = np.random.default_rng(0)
    arrays = {
        "meta/episode_ends": np.cumsum(LENGTHS),
        "data/action": random.normal(size=(sum(LENGTHS), 24)),
        "data/stroke_ids": np.concatenate([np.arange(length) // 6 for length in LENGTHS]).astype(float),
        "data/point_cloud": random.normal(size=(3, 5120, 3)).repeat(LENGTHS, axis=0),
        "data/sample_info": np.zeros(sum(LENGTHS), np.int32),
    }
    change(arrays)
    write_zarr(path, arrays, chunk=20)
    return arrays


def store_of(release, category):
    return zarr.open_group(release.root / f"data/{category}/train.zarr", mode="r")


def writable_copy(source, name):
    copy = Path(shutil.copytree(source, name, copy_function=shutil.copyfile))
    for folder in (copy, *copy.rglob("*/")):
        folder.chmod(0o755)
    return copy


def test_several_categories_in_one_release(project):
    source = coverage_buffer("raw/boxes_train.zarr")
    coverage_buffer("raw/b.zarr")
    Path("raw/boxes_train.zarr_sample_info.npy").write_bytes(b"never read")

    release = project.build(
        **SCHEMA,
        sources=["raw/boxes_train.zarr", {"path": "raw/b.zarr", "category": "shelves"}],
        code_commit="abc",
        preprocessing={"horizon": 18},
    )

    top, store = release.json("dataset_manifest.json"), store_of(release, "boxes")
    assert [entry["category"] for entry in top["categories"]] == ["boxes", "shelves"]
    entry = release.json("data/boxes/manifest.json")
    assert (entry, entry["code_commit"], entry["preprocessing"]["horizon"]) == (top["categories"][0], "abc", 18)
    assert store.metadata.zarr_format == 2
    assert np.array_equal(store["obs/point_cloud"][:], source["data/point_cloud"][[0, 17, 40]].astype(np.float32))
    assert np.array_equal(store["data/action"][:], source["data/action"].astype(np.float32))
    for name, described in entry["arrays"].items():
        assert described["sha256"] == hashlib.sha256(store[name][:].tobytes()).hexdigest()
    assert entry["logical_bytes"] == 100 * 59 + 61448 * 3
    assert entry["stored_bytes"] == sum(
        p.stat().st_size for p in (release.root / "data/boxes/train.zarr").rglob("*") if p.is_file()
    )
    assert release.codes("warning") == {"store.short"}
    with pytest.raises(UserError, match="also has the category"):
        project.build(sources=[{"path": "raw/*.zarr", "category": "same"}])


def test_the_sample_buffer_gives_the_sample_release(project, data):
    release = project.build(**SCHEMA, sources=[str(data / "3dcov/replay/cuboids-v2_train.zarr")], code_commit="0" * 40)
    ours, theirs = (
        release.json("dataset_manifest.json"),
        json.loads((data / "3dcov/release/dataset_manifest.json").read_text()),
    )
    theirs["categories"][0]["stored_bytes"] = ours["categories"][0]["stored_bytes"]
    assert ours == theirs


@pytest.mark.parametrize(
    ("array", "index", "value", "expected"),
    [
        ("data/point_cloud", (21, 4000, 2), 7, "`data/point_cloud` in step 4 differs from step 0"),
        ("data/point_cloud", slice(17, 40), 0, "all points of the point cloud are the same"),
        ("data/action", (30, 2), np.nan, "NaN or infinite"),
        ("data/action", (30, 2), 1e300, "float32 cannot hold"),
        ("data/action", slice(17, 40), -100, "all of the episode's tokens are padding"),
        ("data/stroke_ids", 30, 1.5, "a stroke id is 1.5"),
    ],
)
def test_a_bad_episode_is_refused_or_left_out(project, array, index, value, expected):
    source = coverage_buffer("raw/a.zarr", lambda arrays: arrays[array].__setitem__(index, value))
    with pytest.raises(UserError, match=f"episode 1: .*{expected}"):
        project.build(**SCHEMA)

    store = store_of(project.build(on_error="skip"), "a")

    assert store["meta/episode_ends"][:].tolist() == [17, 36]
    assert np.array_equal(store["data/action"][17:], source["data/action"][40:].astype(np.float32))
    assert np.array_equal(store["obs/point_cloud"][1], source["data/point_cloud"][40].astype(np.float32))


def test_a_store_that_was_written_wrongly_is_caught(project, monkeypatch):
    coverage_buffer("raw/a.zarr")
    write = convert.write_array
    monkeypatch.setattr(
        convert,
        "write_array",
        lambda root, name, column, rows, pieces: write(
            root, name, column, rows, (p[::-1] if "action" in name else p for p in pieces)
        ),
    )
    with pytest.raises(UserError, match="does not hold the source's values"):
        project.build(**SCHEMA)


def test_any_buffer_without_a_schema(project):
    goal = np.array([[1, 2], [3, 4]]).repeat([7, 9], axis=0)
    source = zarr.open_group(
        write_buffer("raw/push.zarr", zarr_format=3, pictures=np.float32, extra={"data/goal": goal})
    )
    arrays = {"data/top": {"dtype": "uint8"}, "data/goal": {"constant": True}, "data/state": {"drop": True}}

    release = project.build(kind="zarr", arrays=arrays)

    store = store_of(release, "push")
    assert release.json("data/push/manifest.json")["arrays"].keys() == {
        "meta/episode_ends",
        "data/action",
        "data/top",
        "obs/goal",
    }
    assert store["obs/goal"][:].tolist() == [[1, 2], [3, 4]]
    assert (store["data/top"].dtype, store["data/action"].dtype) == (np.uint8, np.float64)
    assert np.array_equal(store["data/top"][:], source["data/top"][:])
    with pytest.raises(UserError, match="no array under data/ is left"):
        project.build(arrays={name: {"drop": True} for name in (*arrays, "data/action")})
    with pytest.raises(UserError, match="did you mean `data/top`"):
        project.build(arrays={"data/tpo": {"dtype": "uint8"}})
    with pytest.raises(UserError, match="the store has no array `data/stroke_ids`"):
        project.build(arrays={}, **SCHEMA)


def test_tokens_from_raw_data_equal_the_expected_ones(project, data):
    raw, expected = data / "3dcov/raw/cuboids-v2", np.load(data / "3dcov/expected_from_raw.npz")

    release = project.build(**SCHEMA, sources=[str(raw)])

    store = store_of(release, "cuboids-v2")
    for name, key in (
        ("data/action", "action"),
        ("data/stroke_ids", "stroke_ids"),
        ("meta/episode_ends", "episode_ends"),
    ):
        assert np.array_equal(store[name][:], expected[key].astype(store[name].dtype))
    first = release.json("data/cuboids-v2/episodes.json")["episodes"][0]
    assert first["sample_id"] == "7_cube_22_30_18"
    millimetres = store["data/action"][0, :3] * first["scale"] + first["centroid"]
    assert millimetres == pytest.approx(read_trajectory(raw, "7_cube_22_30_18/trajectory.txt")[0, :3], abs=1e-3)


def test_clouds_lie_on_the_surface_and_follow_the_seed(project):
    write_painted_boxes(Path("raw/boxes"), seed=0, count=2)

    def clouds(**preprocessing):
        release = project.build(**SCHEMA, preprocessing=preprocessing)
        return store_of(release, "boxes")["obs/point_cloud"][:], release.json("data/boxes/episodes.json")["episodes"]

    cloud, episodes = clouds()
    halves = np.array([episode["sample_id"].split("_")[2:] for episode in episodes], float) / 2
    assert episodes[0]["scale"] == pytest.approx(np.linalg.norm(halves, axis=1).mean())
    assert np.abs(cloud[0] * episodes[0]["scale"] / halves[0]).max(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.array_equal(clouds(horizon=8)[0], cloud)
    assert not np.array_equal(clouds(seed=1)[0], cloud)
    assert clouds(normalization="per-mesh")[1][1]["scale"] == pytest.approx(np.linalg.norm(halves[1]))
    assert [clouds(scale=900)[1][0]["scale"], clouds(normalization="none", min_distance=50)[1][0]["scale"]] == [900, 1]
    with pytest.raises(UserError, match=r"rows of `data/action` are float32 \[28\]"):
        clouds(extra_data=["orientquat"])


def test_the_centre_counts_every_vertex_and_a_bad_object_is_left_out(project):
    write_painted_boxes(Path("raw/boxes"), seed=0, count=3)
    first, second, _ = sorted(Path("raw/boxes").rglob("*.obj"))
    first.write_text(first.read_text().replace("f 2 4 1", "f 2/1/1 4/1/1 1/1/1") + "\nv 90 0 0\nmtllib ../../x.mtl\n")
    second.write_text(second.read_text() + "\nf 1 2 99\n")
    release = project.build(**SCHEMA, on_error="skip")
    assert release.json("data/boxes/episodes.json")["episodes"][0]["centroid"] == [10, 0, 0]
    assert [row["status"] for row in release.sheet] == ["included", "included", "skipped"]


def turn(axis, degrees):
    cross = np.cross(np.eye(3), np.asarray(axis, float) / (np.linalg.norm(axis) or 1))
    return np.eye(3) + np.sin(np.radians(degrees)) * cross + (1 - np.cos(np.radians(degrees))) * cross @ cross


@given(st.tuples(*[st.integers(-360, 360)] * 3))
def test_all_forms_of_an_orientation_are_one_rotation(angles):
    expected = turn([1, 0, 0], angles[0]) @ turn([0, 0, 1], angles[2]) @ turn([0, 1, 0], angles[1])
    normal, quaternion, vector = (
        strokes.orientations(np.array([angles], float), f"orient{form}")[0] for form in ("norm", "quat", "rotvec")
    )
    assert normal == pytest.approx(expected[:, 0], abs=1e-9)
    assert turn(
        quaternion[:3], 2 * np.degrees(np.arctan2(np.linalg.norm(quaternion[:3]), quaternion[3]))
    ) == pytest.approx(expected, abs=1e-9)
    assert turn(vector, np.degrees(np.linalg.norm(vector))) == pytest.approx(expected, abs=1e-9)
    assert np.linalg.norm(vector) <= np.pi + 1e-9


@pytest.mark.parametrize(
    ("settings", "first_poses", "ids"),
    [
        ({}, [0, 3, 6, 13], [0, 0, 0, 1]),
        ({"overlapping": 0}, [1, 5, 13], [0, 0, 1]),
        ({"min_distance": 1}, [0], [0]),
        ({"thinning": "count", "pose_count": 9}, [0], [0]),
        ({"thinning": "position", "min_distance": 1, "extra_data": ["orientnorm"], "weight_orient": 99}, [0], [0]),
    ],
)
def test_thinning_and_tokens(settings, first_poses, ids):
    table = np.zeros((17, 7))
    table[:, 0], table[:, 4], table[:, 6] = np.arange(17), np.arange(17), [0] * 11 + [1] * 2 + [2] * 4
    tokens, found = strokes.tokenise(table, np.zeros(3), 1, Preprocessing(**{"extra_data": []} | settings))
    assert (tokens[:, 0].tolist(), found.tolist()) == (first_poses, ids)


TRAJECTORY = "X;Y;Z;A;B;C;strokeId\n1.5;-2;3;4;5;6;0.0\n7;8;9.25;10;11;12;1\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TRAJECTORY.replace("\n", "\r\n"),
        TRAJECTORY.replace(".", ","),
        TRAJECTORY.replace(";", ","),
        TRAJECTORY.replace(";", "\t").replace(".", ","),
        TRAJECTORY.replace("\n", ";;\n") + ";;;;;;;;\n\n",
        "sep=;\n" + TRAJECTORY.replace("1.5", '"1.5"').replace("9.25", "9.25E+00"),
    ],
)
def test_a_trajectory_reads_the_same_as_a_spreadsheet_saves_it(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    assert read_trajectory(tmp_path, "t.txt").tolist() == [[1.5, -2, 3, 4, 5, 6, 0], [7, 8, 9.25, 10, 11, 12, 1]]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("9.25", "1,234", "may separate thousands"),
        ("9.25", "#NUM!", "line 3 is not 7"),
        ("1.5", "NaN", "line 2 is not 7"),
        (";1\n", ";2\n", "without gaps"),
    ],
)
def test_an_ambiguous_trajectory_is_refused(tmp_path, before, after, expected):
    (tmp_path / "t.txt").write_text(TRAJECTORY.replace(before, after))
    with pytest.raises(BadInputError, match=expected):
        read_trajectory(tmp_path, "t.txt")


def rewrite(root, change_arrays=id, change_entry=id):
    """Changes someone else's release, and keeps its digests and sizes true."""
    path, entry = root / "data/cuboids-v2/train.zarr", json.loads((root / "data/cuboids-v2/manifest.json").read_text())
    store = zarr.open_group(path, mode="r")
    arrays, attributes = {name: store[name][:] for name in entry["arrays"]}, dict(store.attrs)
    change_arrays(arrays)
    zarr.open_group(write_zarr(path, arrays)).attrs.update(attributes)
    entry["arrays"] = {
        n: {"dtype": a.dtype.name, "sha256": hashlib.sha256(a.tobytes()).hexdigest(), "shape": list(a.shape)}
        for n, a in arrays.items()
    }
    entry["logical_bytes"] = sum(array.nbytes for array in arrays.values())
    entry["stored_bytes"] = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    change_entry(entry)
    (root / "data/cuboids-v2/manifest.json").write_text(json.dumps(entry))
    with damage.editing_json(root / "dataset_manifest.json") as top:
        top["categories"] = [entry]


def setting(name, index, value):
    return {"change_arrays": lambda arrays: arrays[name].__setitem__(index, value)}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, set()),
        ({"change_entry": lambda entry: entry.pop("preprocessing")}, {"store.manifest"}),
        ({"change_entry": lambda entry: entry.pop("split")}, {"store.manifest"}),
        ({"change_entry": lambda entry: entry.update(steps=41)}, {"store.manifest"}),
        ({"change_entry": lambda entry: entry["arrays"]["data/action"].update(sha256="0")}, {"store.manifest"}),
        ({"change_entry": lambda entry: entry.update(category="../cuboids-v2")}, {"store.manifest"}),
        (
            {"change_arrays": lambda arrays: arrays.update({"data/action": arrays["data/action"].astype(float)})},
            {"store.layout"},
        ),
        (setting("meta/episode_ends", 0, 0), {"store.content"}),
        (setting("data/action", slice(0, 21), -100), {"store.content"}),
        (setting("data/stroke_ids", 3, 0.5), {"store.content"}),
        (setting("data/stroke_ids", 3, -1), {"store.content"}),
        (setting("obs/point_cloud", 1, 0), {"store.content"}),
        (setting("data/action", 3, np.inf), {"rows.value"}),
    ],
)
def test_check_catches_what_the_original_validator_lets_through(project, data, change, expected):
    assert faults(data / "3dcov/release") == codes(data / "3dcov/release", "warning") == set()
    rewrite(copy := writable_copy(data / "3dcov/release", "theirs"), **change)
    assert faults(copy) == expected


def test_changed_values_show_against_the_fingerprints(project):
    coverage_buffer("raw/cuboids-v2.zarr")
    rewrite(copy := writable_copy(project.build(**SCHEMA).root, "copy"), **setting("data/action", 20, 0.5))
    damage.reseal(copy)
    assert "proof.rows" in faults(copy)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"kind": "fields"}, "needs `field`"),
        ({"kind": "zarr", "drop_features": ["x"]}, "`drop_features` means nothing for `kind: zarr`"),
        ({"kind": "zarr", "sources": [{"path": "a", "fps": 3}]}, "a source's `fps` means nothing"),
        ({"schema": "3dcov-train-v1"}, "`schema` means nothing for `kind: lerobot`"),
    ],
)
def test_keys_must_fit_the_kind(project, keys, expected):
    with pytest.raises(UserError, match=expected):
        project.recipe(**keys)
