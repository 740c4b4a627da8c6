"""The real lerobot 0.7.1 reads every item of what we build."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bags
import damage
import folders
from raw_files import actions, film, write_aloha, write_demos, write_hdf5, write_real_robot
from recordings import DATA, STATE, TOP, WRIST, write_recording


def assert_stamps_agree(read, state, cameras):
    for item in read["items"]:
        for number, camera in enumerate(cameras):
            assert item[camera]["stamp"] == [*(int(value) % 256 for value in item[state][:3]), number]


@pytest.mark.exhaustive
def test_the_cr5_recordings_merge_from_a_name_and_sources(project, data, in_lerobot):
    project.recipe(sources=[str(data / "real/cr5-*")])
    assert "sealed 10 episodes, 1,849 frames, 3 tasks" in project.run("--cores", "2")

    (read,) = in_lerobot(project.release.root)

    assert (read["episodes"], len(read["items"]), read["card_rows"]) == (10, 1849, 1849)
    tasks = ["put the banana on the plate"] * 687 + ["put the flash drive on the book"] * 632 + ["grasp_cube"] * 530
    assert [item["task"] for item in read["items"]] == tasks


@pytest.mark.parametrize(
    ("patterns", "sources", "state", "cameras"),
    [
        (["v30_av1_*", "v30_h264", "v21_video"], {1, 2, 3, 4, 6, 9, 10}, STATE, (TOP, WRIST)),
        (["*_images_state_actions"], {7, 8}, "state", ("image", "wrist_image")),
    ],
)
def test_every_picture_agrees_with_its_row(project, data, in_lerobot, patterns, sources, state, cameras):
    release = project.build(sources=[str(data / "lerobot" / pattern) for pattern in patterns])
    (read,) = in_lerobot(release.root)
    assert {item[state][0] for item in read["items"]} == sources
    assert len(read["items"]) == read["card_rows"] == release.info["total_frames"]
    assert_stamps_agree(read, state, cameras)


@pytest.mark.exhaustive
def test_real_recordings_with_oddities_read(project, data, in_lerobot):
    expected = {
        "gr1-v20": (["observation.images.egoview"], 2096, "info.template"),
        "robomind-ur-v30": ([], 387, "stats.wrong"),
        "bridge-v30": ([], 29, "episodes.pointer"),
        "reachy-v30-novideo": (["observation.image"], 899, "info.totals"),
        "rebot-v30-stateonly": ([], 871, None),
    }
    releases = [
        project.build(sources=[str(data / "real" / name)], drop_features=dropped)
        for name, (dropped, _, _) in expected.items()
    ]

    for release, read, (_, frames, repair) in zip(
        releases, in_lerobot(*(r.root for r in releases)), expected.values(), strict=True
    ):
        assert len(read["items"]) == frames
        assert repair in release.codes("repair") if repair else not release.codes("repair")
        assert read["items"][0]["task"] in release.manifest["episodes"][0]["tasks"]


def test_retimed_video_of_any_container_reads(project, in_lerobot):
    codings = {
        "a.mp4": {"options": folders.B_FRAMES, "times": [3, 4, 9, 10, 11, 20, 21, 25, 26, 27, 40, 41]},
        "a.mkv": {"options": folders.B_FRAMES, "fps": 25},
        "a.avi": {"codec": "mpeg4", "tag": "XVID"},
        "a.webm": {"codec": "libvpx-vp9"},
        "a.mov": {"codec": "mpeg4"},
    }
    sources = []
    for episode, (file, coding) in enumerate(codings.items()):
        folders.write_filmed_episode(f"raw/{episode}/take{episode}", episode, file, **coding)
        sources += folders.source({TOP: {"file": file}, WRIST: None}, path=f"raw/{episode}/*")
    release = project.build(sources=sources)
    assert release.validation["proof"][TOP] == "copied"
    (read,) = in_lerobot(release.root)
    assert len(read["items"]) == 60
    assert_stamps_agree(read, STATE, (TOP,))


def test_cut_and_encoded_video_reads(project, in_lerobot):
    b_frames = {"preset": "medium", "x264-params": "bframes=3:b-adapt=0:scenecut=0"}
    for source, coding in enumerate([{"codec": "libsvtav1"}, {"options": b_frames}]):
        damage.one_nan(
            write_recording(f"raw/{source}", source=source, fps=1, lengths=[12, 9, 15, 12], per_file=4, gop=6, **coding)
        )
    write_recording("raw/long", source=2, fps=1, lengths=[401, 303, 350], per_file=3, gop=25, options=b_frames)

    (read,) = in_lerobot(project.build(on_error="skip").root)

    assert read["episodes"] == 9
    assert_stamps_agree(read, STATE, [TOP])


def test_depth_language_and_odd_features_read_as_in_their_source(project, in_reader, in_lerobot):
    source = project.root / "raw/a"
    in_reader("lerobot", "record_depth.py", source)
    event = {"role": "user", "content": "stop", "style": None, "camera": None, "tool_calls": ['{"name": "say"}']}
    damage.change_table(source, lambda table: table.append_column("language_events", pa.array([[event]] * len(table))))
    damage.set_feature(source, "language_events", dtype="language", shape=[1], names=None)
    (source / "README.md").write_text("---\nconfigs:\n- config_name: default\n  data_files: data/*/*.parquet\n---\n")

    release = project.build()

    before, after = in_lerobot(source, release.root)
    assert after["items"] == before["items"]
    for camera in ("depth_video", "depth_image"):
        assert np.array(release.json("meta/stats.json")[camera]["mean"]) == pytest.approx(np.array([[[1650]]]), abs=2)

    # With an episode left out, depth is cut or encoded again without loss.
    table = pq.read_table(source / DATA)
    pq.write_table(damage.replace_column(table, "task_index", pa.array([9] + [0] * 20)), source / DATA)
    (rest,) = in_lerobot(project.build(on_error="skip").root)
    assert [item["depth_video"] for item in rest["items"]] == [item["depth_video"] for item in before["items"][7:]]

    # The maps are flat, so lerobot must read the same depth from a part of each.
    (moved,) = in_lerobot(project.build(turn=90, crop={"*": [0, 0, 32, 64]}, trim={"start": 0.1}).root)
    for camera in ("depth_video", "depth_image"):
        expected = [item[camera]["mean"] for item in before["items"][7:] if item["frame_index"]]
        assert [item[camera]["mean"] for item in moved["items"]] == pytest.approx(expected)


def test_a_bag_reads_with_each_image_beside_the_joints_of_its_time(project, in_lerobot):
    bags.write_bag("raw/a.mcap", bags.joints(range(0, 2000, 4)) + bags.camera(range(10, 2000, 33)))

    (read,) = in_lerobot(project.build(sources=bags.source("/top/image_raw/compressed")).root)

    assert len(read["items"]) == 40  # ticks of 50 ms from the first image at 10 ms to the last at 1,990
    for item in read["items"]:
        _, high, low, _ = item[bags.TOP]["stamp"]
        joints_ms = (256 * high + low) // 4 * 4
        assert item[bags.STATE] == pytest.approx([joints_ms, joints_ms + 0.1])


def test_raw_sources_read(project, data, in_lerobot):
    raw = {"fps": 10, "task": "fold"}
    stamped = [
        (write_aloha("aloha.hdf5"), [TOP, WRIST]),
        (write_aloha("jpeg.hdf5", jpeg=True), [TOP, WRIST]),
        *((write_demos(f"{layout}.hdf5", layout), [TOP]) for layout in ("robomimic", "libero", "isaac-lab")),
        (write_real_robot("robot"), ["observation.images.camera_0"]),
    ]
    sources = [raw | {"path": str(path)} for path in (*(path for path, _ in stamped), data / "real/pusht.zarr")]
    sources[1]["channel_order"] = "rgb"
    sources += [
        {"path": str(data / "sim/osc_looks"), "control_space": "joint_pos"},
        {"path": str(data / "sim/osc_idle"), "control_space": "joint_vel", "idle_filter": True},
        {"path": str(data / "sim/joint60"), "rate": 10},
    ]
    releases = [project.build(sources=[source]) for source in sources]
    for codec in ("av1", "h264", "hevc"):
        odd = {"action": actions(0, 5), "top": film(1, 0, 5)[:, :63, :61]}
        releases.append(
            project.build(sources=[raw | {"path": str(write_hdf5("odd.hdf5", odd))}], encoding={"codec": codec})
        )

    read = in_lerobot(*(release.root for release in releases))

    assert [len(one["items"]) for one in read] == [release.info["total_frames"] for release in releases]
    for one, (_, cameras) in zip(read, stamped, strict=False):
        assert_stamps_agree(one, STATE, cameras)


def test_lerobot_accepts_its_own_scores_after_a_merge(project, in_reader):
    def writable_copy(release, name):
        return shutil.copytree(release.root, project.root / name, copy_function=shutil.copyfile)

    for source in (1, 2):
        raw = write_recording(f"raw/{source}", source=source, cameras=())
        writable_copy(project.build(sources=[str(raw)]), f"lab-{source}").chmod(0o755)
    in_reader("lerobot", "use_scores.py", "write", "lab-1", "lab-2")
    sources = [{"path": "lab-1", "exclude_episodes": [0]}, "lab-2"]

    release = project.build(sources=sources, trim={"start": 0.1}, repo_id="lab/kitchen")

    copy = writable_copy(release, "copy")
    (copy / "scores").chmod(0o755)
    found = in_reader("lerobot", "use_scores.py", "read", "lab/kitchen", copy)
    assert found == {"is_right": True, "episodes": [0, 3, 4], "rows": 18, "weighted": 15}
