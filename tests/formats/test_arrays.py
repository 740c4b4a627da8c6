"""HDF5 and Zarr sources."""

import json
import pickle
import shutil
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
import zarr

import damage
from episeal.cli.starter_recipe import start_project
from episeal.model.findings import UserError
from raw_files import actions, film, who, write_aloha, write_buffer, write_demos, write_hdf5, write_real_robot
from recordings import DATA, INDEX_COLUMNS, STATE, TOP, WRIST, assert_stamps_agree, read_items, write_recording


def build(project, dropped=(), **source):
    return project.build(sources=[{"path": "raw/*", "fps": 10, "task": "fold"} | source], drop_features=list(dropped))


def features(release):
    return {name: (f["dtype"], f["shape"]) for name, f in release.info["features"].items() if name not in INDEX_COLUMNS}


def is_orange(release):
    red, _, blue = read_items(release.root)[0][TOP].mean(axis=(0, 1))
    return red > blue + 30


@pytest.mark.parametrize("options", [{}, {"jpeg": True}, {"compression": hdf5plugin.Zstd()}])
def test_aloha(project, options):
    for episode in (2, 10):
        write_aloha(f"raw/episode_{episode}.hdf5", episode, **options)

    release = build(project, **({"channel_order": "rgb"} if "jpeg" in options else {}))

    assert assert_stamps_agree(release.root, (TOP, WRIST)) == [(1, 2), (1, 10)]
    assert features(release).keys() == {"action", "base_action", "observation.qvel", STATE, TOP, WRIST}
    assert np.array_equal(pq.read_table(release.root / DATA)["action"].to_pylist(), [*actions(2, 9), *actions(10, 9)])
    assert release.info["features"][TOP]["info"]["video.codec"] == "av1"
    assert 25 < release.validation["worst_psnr_db"] < 60
    assert is_orange(release)
    assert "source.colours" not in release.codes("warning")


@pytest.mark.parametrize(
    ("layout", "given", "expected"),
    [
        ("robomimic", {"fps": None}, {STATE: ("float32", [9]), "states": ("float64", [4]), "next.done": ("bool", [1])}),
        ("libero", {"fps": None, "task": None}, {STATE: ("float32", [5]), "observation.ee_states": ("float32", [3])}),
        ("isaac-lab", {"fps": 20}, {"states.rigid_object.cube.pose": ("float32", [4, 4])}),
    ],
)
def test_files_of_many_demos(project, layout, given, expected):
    write_demos("raw/demos.hdf5", layout)

    release = build(project, **given, carry=["success", "initial_state/*"])

    assert assert_stamps_agree(release.root) == [(2, 0), (2, 2), (2, 10)]
    assert [row["episode_id"] for row in release.sheet] == ["demos#0", "demos#2", "demos#10"]
    assert features(release).items() >= expected.items()
    assert (release.info["fps"], release.manifest["sources"][0]["origin"]["format"]) == (20, layout)
    assert release.sheet[0]["tasks"] == ("open the top drawer" if layout == "libero" else "fold")
    notes = release.manifest["episodes"][1]["origin"]["notes"]
    assert notes["success"] is True
    assert notes.get("masks") == (["valid"] if layout == "robomimic" else None)
    assert notes.get("initial_state/robot/joint_position") == ([[2, 2, 0]] if layout == "isaac-lab" else None)


def test_a_file_without_demos_is_no_fault(project):
    write_demos("raw/a.hdf5", "isaac-lab")
    write_hdf5("raw/empty.hdf5", {}, {"data": {"env_args": "{}"}})
    assert "source.empty" in build(project).codes("warning")


@pytest.mark.parametrize("zipped", [None, "contents", "folder"])
@pytest.mark.parametrize(("zarr_format", "pictures"), [(2, np.uint8), (3, np.float32)])
def test_replay_buffers(project, zarr_format, pictures, zipped):
    store = write_buffer("raw/push.zarr", zarr_format=zarr_format, pictures=pictures)
    if zipped:
        shutil.make_archive(str(store), "zip", *([store] if zipped == "contents" else ["raw", store.name]))
        shutil.rmtree(store)
    release = build(project)
    assert assert_stamps_agree(release.root) == [(3, 0), (3, 1)]
    assert release.sheet[0]["record"] == "push"
    assert project.record("push")["not_carried"] == []


@pytest.mark.parametrize("path", ["raw/robot", "raw/robot/replay_buffer.zarr"])
@pytest.mark.parametrize(("stride", "spare", "made"), [(3, 2, "encoded"), (1, 0, "passed")])
def test_videos_beside_a_buffer(project, path, stride, spare, made):
    write_real_robot("raw/robot", stride=stride, spare=spare)
    release, camera = build(project, path=path), "observation.images.camera_0"
    assert assert_stamps_agree(release.root, [camera]) == [(3, 0), (3, 1)]
    assert features(release)["source.timestamp"] == ("float64", [1])
    assert release.validation["videos"][camera]["shards_made"] == {made: 2}
    damage.truncate(Path("raw/robot/videos/1/0.mp4"))
    assert list(project.stale().values()) == ["changed"]


def test_an_explicit_mapping_covers_another_layout(project):
    arrays = {}
    for number in (9, 10):
        state, rgba = (
            who(4, number, 6, np.float64),
            np.pad(film(4, number, 6)[:, :, ::-1, ::-1], [(0, 0)] * 3 + [(0, 1)]),
        )
        found = {
            "arm": state[:, :2],
            "misc": state[:, ::-1],
            "command": actions(0, 6),
            "cam": rgba,
            "said": [b"n\xc3\xa4"] * 6,
        }
        arrays |= {f"takes/t{number}/{name}": values for name, values in found.items()}
    write_hdf5("raw/odd.h5", arrays | {"calibration": np.eye(3)})
    mapping = {
        STATE: {"from": ["arm", {"array": "misc", "slice": [0, 1]}], "names": ["source", "episode", "frame"]},
        "action": {"from": "command", "dtype": "float32"},
        TOP: {"from": [{"array": "cam", "slice": [0, 3]}], "flip": "horizontal", "channel_order": "bgr"},
    }

    release = build(project, episode_groups="takes/*", features=mapping)

    assert assert_stamps_agree(release.root) == [(4, 9), (4, 10)]
    assert is_orange(release)
    assert features(release).keys() == {STATE, "action", TOP, "misc", "said"}
    assert read_items(release.root)[0]["said"] == "nä"
    error = np.abs(actions(0, 6) - actions(0, 6).astype(np.float32)).max()
    assert release.manifest["sources"][0]["origin"]["cast_max_abs_error"] == {"action": error}
    assert "feature.narrowed" in release.codes("repair")
    assert "source.not_carried" in release.codes("warning")


def test_one_recipe_mixes_formats(project):
    write_recording("lerobot", fps=10, extra={"action": actions(0, 47), "base": who(0, 0, 47)})
    write_hdf5("a.hdf5", {"action": actions(0, 5), "base": who(7, 0, 5), "obs/top": film(7, 0, 5)})
    write_buffer("b.zarr", extra={"data/base": who(0, 0, 16)})
    raw = {"fps": 10, "task": "fold"}
    release = project.build(
        sources=["lerobot", raw | {"path": "a.hdf5"}, raw | {"path": "b.zarr"}], drop_features=[STATE]
    )
    assert [row["record"] for row in release.sheet] == ["lerobot"] * 4 + ["a", "b", "b"]


def edit(change):
    def harm():
        with h5py.File(write_aloha("raw/e.hdf5"), "a") as file:
            change(file)

    return harm


def replace(name, values):
    return edit(lambda file: (isinstance(name, str) and file.pop(name, None), file.create_dataset(name, data=values)))


def virtual(file):
    layout = h5py.VirtualLayout((9, 4), float)
    layout[:] = h5py.VirtualSource("elsewhere.h5", "x", (9, 4))
    file.create_virtual_dataset("extra", layout)


def copy_demo():
    with h5py.File("raw/d.hdf5", "a") as file:
        file.copy("data/demo_1", "data/demo_01")


def broken_chunk():
    (write_buffer("raw/b.zarr") / "data/top/2.0.0.0").write_bytes(b"broken")


REFUSED = {
    "no rate or task": (edit(id), {"fps": None, "task": None}, "does not give its fps or task"),
    "unequal lengths": (replace("observations/qvel", np.zeros((8, 4))), {}, "qvel` has 8 rows, but action has 9"),
    "a picture too few": (replace("observations/images/top", film(1, 0, 8)), {}, "top` has 8 rows, but action has 9"),
    "NaN": (replace("action", np.full((9, 4), np.nan)), {}, "`action` is NaN in row 0"),
    "pairs of texts": (replace("x", [[b"a", b"b"]] * 9), {}, "LeRobot has no feature for `x`"),
    "long double": (replace("x", np.ones(9, np.longdouble)), {}, "LeRobot has no feature for `x`"),
    "too large to square": (replace("x", np.full(9, 1e300)), {}, r"`x` is 1e\+300 in row 0"),
    "no pictures": (replace("observations/images/top", film(1, 0, 9)[:0]), {}, "top` has no rows"),
    "a name that is not text": (replace(b"caf\xe9", np.ones(9)), {}, "can't decode byte 0xe9"),
    "one number for two demos": (
        lambda: write_demos("raw/d.hdf5", "libero", [1]) and copy_demo(),
        {},
        "have the same number",
    ),
    "external link": (edit(lambda f: f.update(x=h5py.ExternalLink("elsewhere.h5", "/"))), {}, "an external link"),
    "external storage": (edit(lambda f: f.create_dataset("x", (9,), "u1", external="x.raw")), {}, "external file"),
    "virtual dataset": (edit(virtual), {}, "virtual dataset over elsewhere.h5"),
    "huge array": (edit(lambda f: f.create_dataset("x", (9, 10**10), "f4", chunks=(1, 99))), {}, "file.limit"),
    "truncated": (lambda: damage.truncate(write_aloha("raw/e.hdf5")), {}, "e.hdf5: the HDF5 file cannot be read"),
    "LFS pointer": (lambda: damage.lfs_pointer(write_aloha("raw/e.hdf5")), {}, "Git LFS pointer"),
    "no actions": (lambda: write_hdf5("raw/e.hdf5", {"joints": np.ones(9)}), {}, "they are joints"),
    "unknown array": (edit(id), {"features": {"x": "observations/qpoz"}}, "did you mean `observations/qpos`"),
    "slice past the end": (edit(id), {"features": {"x": [{"array": "action", "slice": [2, 9]}]}}, "has 4 channels"),
    "too few names": (edit(id), {"features": {"action": {"from": "action", "names": ["a"]}}}, "and 1 `names`"),
    "overflow": (replace("x", np.full(9, 300)), {"features": {"x": {"from": "x", "dtype": "uint8"}}}, "cannot hold"),
    "pictures from 0 to 1": (replace("observations/images/top", film(1, 0, 9) / 255), {}, "scale: 255"),
    "a key of another format": (edit(id), {"rate": 5}, "`rate` means nothing for an HDF5 file"),
    "broken chunk": (broken_chunk, {}, "episode 1: .*`data/top` cannot be read"),
    "rows after the last episode": (lambda: write_buffer("raw/b.zarr", extra={"data/x": np.ones(17)}), {}, "17 rows"),
    "video too short": (lambda: write_real_robot("raw/r", spare=-3), {}, "18 frames, but 7 rows need 21"),
    "video at no multiple": (lambda: write_real_robot("raw/r"), {"fps": 12}, "not a whole multiple"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_is_refused_with_its_cause(project, case):
    make, source, expected = REFUSED[case]
    make()
    with pytest.raises(UserError, match=expected):
        build(project, **source)


def test_dropping_or_scaling_settles_a_refusal(project):
    edit(lambda file: file.update({"odd": np.zeros(5), "dim": film(1, 0, 9, 2) / 255}))()
    release = build(project, ["odd"], features={"dim": {"from": "dim", "scale": 255}})
    assert assert_stamps_agree(release.root, [TOP, WRIST, "dim"]) == [(1, 0)]


@pytest.mark.parametrize("lost", ["obs/top", "actions"])
@pytest.mark.parametrize("demo", [0, 2])
def test_a_bad_demo_is_left_out_alone(project, demo, lost):
    with h5py.File(write_demos("raw/demos.hdf5", "robomimic"), "a") as file:
        del file[f"data/demo_{demo}/{lost}"]
        file["mask/odd"], file["data"].attrs[b"caf\xe9"] = [b"caf\xe9"], 1
    release = project.build(on_error="skip", sources=[{"path": "raw/*", "task": "lift"}])
    assert assert_stamps_agree(release.root) == [(2, 2 - demo), (2, 10)]


class Touch:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_a_store_cannot_ask_for_unpickling(project):
    store = write_buffer("raw/b.zarr")
    with damage.editing_json(store / "data/action/.zarray") as metadata:
        metadata["compressor"] = {"id": "pickle"}
    (store / "data/action/0.0").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(UserError, match="pickle"):
        build(project)
    assert not Path("unpickled").exists()


@pytest.mark.integration
def test_real_pusht_keeps_every_array(project, data):
    source = zarr.open_group(data / "real/pusht.zarr", mode="r")
    release = build(project, path=str(data / "real/pusht.zarr"))
    rows = pq.read_table(release.root / DATA)
    for feature, array in {
        "action": "action",
        STATE: "state",
        "keypoint": "keypoint",
        "n_contacts": "n_contacts",
    }.items():
        assert np.array(rows[feature].to_pylist(), np.float32).tobytes() == source[f"data/{array}"][:].tobytes()
    assert [release.info[key] for key in ("total_episodes", "total_frames")] == [8, 1397]


def test_init_writes_a_recipe_for_existing_data(project):
    for episode in range(2):
        write_aloha(f"my data/episode_{episode}.hdf5", episode)
    Path("my data/notes.txt").write_text("")

    assert "Fill in fps, task" in start_project(Path(), [Path("my data")])

    text = Path("config/config.yaml").read_text()
    assert f"{STATE}: float32 [3], from observations/qpos" in text
    (source,) = yaml.safe_load(text)["datasets"][0]["sources"]
    assert source == {"path": "my data/*.hdf5", "fps": None, "task": None}
    assert build(project, path=source["path"]).info["total_episodes"] == 2
    assert json.loads(Path("config/schema.json").read_text())


@pytest.mark.parametrize(("folder", "name"), [("my kitchen (é)", "my-kitchen-é"), ("2026", "2026"), ("++", "dataset")])
def test_init_names_the_dataset_after_its_folder(project, folder, name):
    write_aloha("raw/a.hdf5", 0)
    start_project(Path(folder), [Path("raw")])
    assert yaml.safe_load(Path(folder, "config/config.yaml").read_text())["datasets"][0]["name"] == name
