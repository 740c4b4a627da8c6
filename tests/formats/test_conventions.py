"""What HDF5 and Zarr files of known tools say about themselves is used."""

import json
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import yaml

from episeal.cli.starter_recipe import start_project
from raw_files import actions, film, who, write_campaign, write_hdf5, write_real_robot, write_zarr
from recordings import STATE, TOP, WRIST, assert_stamps_agree, read_episodes, write_recording
from remedies import paste, refusal, warnings

pytestmark = pytest.mark.integration

ROWS = 4
GIVEN = {"path": "raw/*", "fps": 10, "task": "fold"}


def demos(arrays_of, numbers=(0, 1), group="data/demo_{}"):
    return {f"{group.format(n)}/{name}": values for n in numbers for name, values in arrays_of(n).items()}


def test_each_robocasa_demo_has_its_own_task(project):
    said = {f"data/demo_{n}": {"ep_meta": json.dumps({"x": "y" * 5000, "lang": f"move cup {n}"})} for n in (0, 1)}
    write_hdf5("raw/a.h5", demos(lambda n: {"actions": actions(n, ROWS)}, (0, 1, 2)), said)
    source = {"path": "raw/*", "fps": 10}

    release = paste(project, refusal(project, sources=[source]), "relabel")
    assert [row["tasks"] for row in release.sheet] == ["move cup 0", "move cup 1", "fold the towel"]

    (warning,) = warnings(project.build(sources=[GIVEN]), "source.tasks_replaced")
    assert "move cup" not in warning["message"]
    assert "'move cup 0', 'move cup 1'" in project.report


def test_a_task_in_an_array_and_a_rate_in_an_attribute(project):
    write_hdf5(
        "raw/a.h5",
        {"action": actions(0, ROWS), "language_raw": np.array([b'wave "hi"'])},
        {"/": {"fps": 25, "lang": "en"}},
    )
    release = project.build()
    assert release.info["fps"] == 25
    assert release.sheet[0]["tasks"] == 'wave "hi"'
    assert project.build(drop_features=["language_raw"]).info["fps"] == 25


def test_isaac_labs_rate_follows_from_its_physics(project):
    env_args = json.dumps({"type": 2, "sim_args": {"dt": 0.00833333, "decimation": 4, "render_interval": 2}})
    write_hdf5("raw/a.h5", demos(lambda n: {"actions": actions(n, ROWS)}), {"data": {"env_args": env_args}})
    assert project.build(sources=[{"path": "raw/*", "task": "stack"}]).info["fps"] == 30
    assert warnings(project.build(sources=[GIVEN]), "source.rate")


def test_d4rl_is_robomimic_with_a_flat_state(project):
    env_args = json.dumps({"type": 2, "env_name": "hopper-medium-v2"})
    steps = demos(lambda n: {"actions": actions(n, ROWS), "obs/flat": who(2, n, ROWS)})
    write_hdf5("raw/a.h5", steps, {"data": {"env_args": env_args}})
    release = project.build(sources=[GIVEN])
    assert release.info["features"][STATE]["shape"] == [3]
    assert '"robomimic"' in (release.root / "provenance/manifest.json").read_text()


def libero(number):
    state = who(2, number, ROWS)
    observed = {
        "ee_states": np.hstack([state, state]),
        "gripper_states": state[:, :2],
        "top": film(2, number, ROWS)[:, ::-1],
    }
    return {"actions": actions(number, ROWS)} | {f"obs/{name}": values for name, values in observed.items()}


@pytest.mark.parametrize("keys", [{}, {"episode_groups": "data/*"}, {"rename": {"observation.ee_states": STATE}}])
def test_libero_is_known_by_its_arrays(project, keys):
    write_hdf5("raw/a.h5", demos(libero, (0, 2)))
    assert assert_stamps_agree(project.build(sources=[GIVEN | keys]).root) == [(2, 0), (2, 2)]


def test_libero_is_upright_with_groups_of_other_names(project):
    write_hdf5("raw/a.h5", demos(libero, [0]) | demos(libero, [1], "data/retry_{}"))
    assert assert_stamps_agree(project.build(sources=[GIVEN | {"episode_groups": "data/*"}]).root) == [(2, 0), (2, 1)]


@pytest.mark.parametrize("keys", [{"flip": "vertical"}, {"flip": "horizontal", "turn": 180}])
def test_a_recipe_that_turns_libero_upright_itself_still_does(project, keys):
    write_hdf5("raw/a.h5", demos(libero))
    release = project.build(sources=[GIVEN], **keys)
    assert_stamps_agree(release.root)
    assert "only the recipe's own" in warnings(release, "source.upright")[0]["message"]


def test_other_robots_with_liberos_names_are_not_flipped(project):
    wider = {"obs/ee_states": np.ones((ROWS, 16)), "obs/top": film(2, 0, ROWS), "obs/state": who(2, 0, ROWS)}
    write_hdf5("raw/a.h5", demos(lambda number: libero(number) | wider, [0]))
    assert_stamps_agree(project.build(sources=[GIVEN]).root)


def test_a_dropped_array_does_not_come_back_as_the_state(project):
    write_hdf5("raw/a.h5", demos(lambda number: libero(number) | {"obs/ee_states": np.full((ROWS, 6), np.nan)}))
    assert STATE not in project.build(sources=[GIVEN], drop_features=["observation.ee_states"]).info["features"]


def test_a_state_that_copies_other_arrays_moves_no_episode_to_another_split(project):
    write_hdf5("raw/a.h5", demos(libero, range(12)))
    keys = {"sources": [GIVEN], "splits": {"train": 0.5, "val": 0.5}, "drop_features": [TOP]}
    with_state = project.build(**keys).json("meta/splits/val.json")
    assert project.build(drop_features=[TOP, STATE]).json("meta/splits/val.json") == with_state


def maniskill(number, spare=1):
    observed = {"agent/qpos": who(5, number, ROWS + spare), "sensor_data/top/rgb": film(5, number, ROWS + spare)}
    return {"actions": actions(number, ROWS)} | {f"obs/{name}": values for name, values in observed.items()}


@pytest.mark.parametrize("keys", [{}, {"episode_groups": "traj_*"}])
def test_maniskills_final_observation_is_left_out_and_listed(project, keys):
    write_hdf5("raw/a.h5", demos(maniskill, group="traj_{}"))
    release = project.build(sources=[GIVEN | keys])
    assert assert_stamps_agree(release.root, ["observation.images.rgb" if keys else TOP]) == [(5, 0), (5, 1)]
    assert [one[:, 2].tolist() for one in read_episodes(release.root, STATE)] == [list(range(ROWS))] * 2
    assert [one["code"] for one in release.findings("repair")] == ["source.spare_frames"] * 2


def test_spare_rows_elsewhere_need_the_setting(project):
    write_hdf5("raw/a.h5", maniskill(0, spare=2))
    said = refusal(project, sources=[dict(GIVEN)])
    assert "`obs/agent/qpos` has 6 rows, `obs/sensor_data/top/rgb` has 6 rows" in said
    assert paste(project, said, "spare_frames").info["total_frames"] == ROWS
    project.dataset["sources"] = [GIVEN]
    assert "observation.agent.qpos" not in paste(project, said, "drop_features").info["features"]


def test_a_real_robots_store_gets_its_state_and_its_spare_frames(project):
    root = write_real_robot("raw/a", spare=7)
    (root / "replay_buffer.zarr/data/state").rename(root / "replay_buffer.zarr/data/robot_eef_pose")
    release = paste(project, refusal(project, sources=[dict(GIVEN)]), "spare_frames")
    assert assert_stamps_agree(release.root, ["observation.images.camera_0"]) == [(3, 0), (3, 1)]
    assert "robot_eef_pose" in release.info["features"]


def write_umi(codec="imagecodecs_jpegxl", encode=imagecodecs.jpegxl_encode):
    arm = {"eef_pos": who(6, 0, ROWS), "eef_rot_axis_angle": who(0, 0, ROWS), "gripper_width": who(0, 0, ROWS)[:, 2:]}
    arrays = {f"data/robot0_{name}": values for name, values in arm.items()} | {"data/top": film(6, 0, ROWS)}
    folder = write_zarr("raw/a.zarr", arrays | {"meta/episode_ends": np.array([ROWS])}, chunk=1) / "data/top"
    for row, picture in enumerate(arrays["data/top"]):
        (folder / f"{row}.0.0.0").write_bytes(encode(picture))
    header = json.loads((folder / ".zarray").read_text()) | {"compressor": {"id": codec, "level": 99, "old_key": None}}
    (folder / ".zarray").write_text(json.dumps(header))


def test_umis_jpeg_xl_is_read_and_its_missing_action_named(project):
    write_umi()
    release = project.build(sources=[GIVEN])
    assert assert_stamps_agree(release.root) == [(6, 0)]
    (warning,) = warnings(release, "train.missing_feature")
    assert warning["remedy"] in project.said
    assert "action" in paste(project, warning["remedy"], "derive", "last_row").info["features"]


@pytest.mark.parametrize("codec", ["imagecodecs_jpegxl", "homemade"])
def test_a_codec_that_fails_is_named_and_does_not_count_once_dropped(project, codec):
    write_umi(codec, lambda _picture: b"something else")
    said = refusal(project, sources=[GIVEN])
    assert f"`{codec}`" in said
    assert "Restore" not in said
    assert TOP not in paste(project, said, "drop_features").info["features"]


def started(project, *paths):
    said = start_project(project.root, list(map(Path, paths)))
    return said, yaml.safe_load(Path("config/config.yaml").read_text())["datasets"]


def test_init_parts_recordings_that_cannot_be_merged(project):
    for name, keys in {"a": {}, "b": {"cameras": (TOP, WRIST)}, "c": {}, "d": {"fps": 10}}.items():
        write_recording(f"raw/{name}", lengths=[4], **keys)

    said, datasets = started(project, "raw")

    assert [[source["path"] for source in one["sources"]] for one in datasets] == [
        ["raw/a", "raw/c"],
        ["raw/b"],
        ["raw/d"],
    ]
    assert f"`{WRIST}`: absent in a; present in b" in said
    assert "fps: 30 in a; 10 in d" in said
    for dataset in datasets:
        assert project.build(**dataset | {"name": "set"}).info["total_episodes"] == len(dataset["sources"])


def test_init_drops_next_cameras(project):
    env_args = {
        "data": {"env_args": json.dumps({"env_kwargs": {"control_freq": 20}}), "lang": "x"},
        "/": {"lang": "lift"},
    }
    write_hdf5("raw/a.h5", demos(lambda n: libero(n) | {"next_obs/top": film(2, n, ROWS)}), env_args)
    (warning,) = warnings(project.build(), "train.camera_name")
    assert not warnings(paste(project, warning["remedy"], "drop_features"), "train.camera_name")
    Path("config/config.yaml").unlink()
    assert started(project, "raw")[1][0]["sources"][0]["drop_features"] == [f"next.{TOP}"]


def test_init_gives_a_campaign_frequent_keyframes(project):
    write_campaign(Path("raw/sim"))
    (dataset,) = started(project, "raw")[1]
    assert dataset["encoding"] == {"codec": "h264", "quality": 23, "preset": "medium", "keyframe_interval": 2}
    assert project.build(**dataset | {"name": "set"}).validation["videos"][TOP]["shards_made"] == {"encoded": 4}


def test_a_missing_extra_is_named_and_rejects_no_record(project, monkeypatch):
    write_umi()
    sources = [{"path": "raw/*", "fps": 10, "task": "pour"}]
    with monkeypatch.context() as without:
        without.setitem(sys.modules, "imagecodecs", None)
        assert "`episeal[imagecodecs]`" in refusal(project, sources=sources, on_error="skip")
    assert project.build().manifest["episodes"]
