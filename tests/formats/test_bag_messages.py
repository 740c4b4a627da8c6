"""What features can take from a bag's messages."""

import base64
import json
import struct
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from google.protobuf.duration_pb2 import Duration
from mcap.writer import Writer
from mcap_protobuf.schema import register_schema
from scipy.spatial.transform import Rotation

from bags import (
    CUSTOM,
    MS,
    START,
    STATE,
    TOP,
    camera,
    encoded,
    header,
    joints,
    packets,
    picture,
    source,
    words,
    write_bag,
)
from episeal.formats.bags import reader, rereading
from episeal.formats.bags.images import Kind, image_of, kind_of
from episeal.video.images import read_picture
from recordings import read_episodes, read_items, read_stamp
from remedies import paste, refusal

pytestmark = pytest.mark.integration

TIMES = range(0, 200, 50)
XYZ = {"x": 1, "y": 2, "z": 3}


def each(topic, kind, fields):
    return [(topic, kind.replace("/", "/msg/"), ms, header(ms) | fields) for ms in TIMES]


def first_row(release, name):
    return read_episodes(release.root, name)[0][0].ravel().tolist()


def shown(release):
    return [256 * read_stamp(item[TOP])[1] + read_stamp(item[TOP])[2] for item in read_items(release.root)]


def test_poses_twists_trajectories_custom_types_and_camera_info(project):
    target = {"joint_names": ["b", "a"], "points": [{"positions": [2, 1], "velocities": [4, 3]}]}
    messages = [
        *each("/pose", "geometry_msgs/PoseStamped", {"pose": {"position": XYZ, "orientation": {"w": 1}}}),
        *each("/twist", "geometry_msgs/TwistStamped", {"twist": {"angular": XYZ}}),
        *each("/target", "trajectory_msgs/JointTrajectory", target),
        *each("/grip", "lab_msgs/Grip", {"width": 0.5, "forces": [7, 8]}),
        *each("/info", "sensor_msgs/CameraInfo", {"k": range(9)})[-1:],
    ]
    write_bag("raw/a.bag", joints(TIMES) + messages)
    expected = {
        "pose": ({"topic": "/pose"}, [1, 2, 3, 0, 0, 0, 1]),
        "turn": ({"topic": "/twist", "field": "twist.angular", "names": ["z", "x"]}, [3, 1]),
        "action": ({"topic": "/target", "names": ["a", "b"], "dtype": "float32"}, [1, 2]),
        "speed": ({"topic": "/target", "field": "points[0].velocities", "names": ["a"]}, [3]),
        "force": ({"topic": "/grip", "field": "forces[1]"}, [8]),
    }
    release = project.build(
        sources=source(features={name: keys for name, (keys, _) in expected.items()}, carry="camera_info")
    )
    assert {name: first_row(release, name) for name in expected} == {name: row for name, (_, row) in expected.items()}
    assert release.info["features"]["pose"]["names"][2:4] == ["position.z", "orientation.x"]
    assert release.manifest["sources"][0]["origin"]["camera_info"]["/info"]["k"] == list(range(9))


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ({"topic": "/joints"}, "/joint_states (sensor_msgs/msg/JointState, 4)"),
        ({"topic": "/joint_states", "field": "positions"}, "Its numeric fields are: position, velocity, effort"),
        ({"topic": "/joint_states", "field": "effort"}, "`effort` is empty in every message"),
        ({"topic": "/joint_states", "names": ["wrist"]}, "Its joints are: waist, elbow"),
        ({"topic": "/joint_states", "field": "position[0]"}, "`names: [waist]`"),
        ({"topic": "/plan"}, "`points[-1].positions`"),
        ({"from": "joints"}, "needs `topic`"),
    ],
)
def test_a_wrong_topic_field_or_joint_gets_those_that_exist(project, keys, told):
    plan = {"joint_names": ["a"], "points": [{"positions": [1]}, {"positions": [2]}]}
    write_bag("raw/a.mcap", joints(TIMES) + each("/plan", "trajectory_msgs/JointTrajectory", plan))
    assert told in refusal(project, sources=source(features={"action": keys}))


def test_a_type_that_the_bag_does_not_define_comes_from_the_users_file(project):
    write_bag("raw/a.mcap", joints(TIMES) + each("/grip", "lab_msgs/Grip", {"width": 0.5}), definitions=False)
    features = {"action": {"topic": "/grip", "field": "width"}}
    assert "message_types: src/lab_msgs/msg" in refusal(project, sources=source(features=features))
    Path("src/lab_msgs/msg").mkdir(parents=True)
    Path("src/lab_msgs/msg/Grip.msg").write_text(CUSTOM["lab_msgs/msg/Grip"], encoding="utf-8-sig", newline="\r\n")
    assert first_row(project.build(sources=source(features=features, message_types="src")), "action") == [0.5]
    Path("src/lab_msgs/msg/Grip.msg").write_text("std_msgs/Header header\nint32 width\nint32[2] forces")
    assert list(project.stale()) == ["a"]


def test_json_and_protobuf_messages(project):
    Path("raw").mkdir()
    with Path("raw/a.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        arm, top = (writer.register_channel(topic, "json", 0) for topic in ("joint_states", "top"))
        held = writer.register_channel("held", "protobuf", register_schema(writer, Duration))
        for ms in TIMES:
            state = {"joints": [{"name": "elbow", "position": 1}, {"name": "waist", "position": ms / 8}]}
            image = {"format": "png", "data": base64.b64encode(encoded(picture(ms), "PNG")).decode()}
            for channel, content in (
                (arm, json.dumps(state).encode()),
                (top, json.dumps(image).encode()),
                (held, Duration(nanos=ms).SerializeToString()),
            ):
                writer.add_message(channel, START + ms * MS, content, 0)
        writer.finish()
    release = project.build(sources=source("top", features={"action": {"topic": "held", "field": "nanos"}}))
    assert read_episodes(release.root, STATE)[0].tolist() == [[ms / 8, 1] for ms in TIMES]
    assert read_episodes(release.root, "action")[0].ravel().tolist() == shown(release) == list(TIMES)


def test_a_pose_between_two_frames_follows_the_tree_both_ways(project):
    random, edges = np.random.default_rng(0), [("world", "base"), ("base", "arm"), ("arm", "tool"), ("world", "eye")]
    matrices, transforms = [], []
    for parent, child in edges:
        matrix, turn = np.eye(4), Rotation.random(rng=random)
        matrix[:3, :3], matrix[:3, 3] = turn.as_matrix(), random.normal(size=3)
        pose = {
            "translation": dict(zip("xyz", matrix[:3, 3], strict=True)),
            "rotation": dict(zip("xyzw", turn.as_quat(), strict=True)),
        }
        matrices.append(matrix)
        transforms.append([header(ms, parent) | {"child_frame_id": child, "transform": pose} for ms in TIMES])
    kind = "tf2_msgs/msg/TFMessage"
    moving = [("/tf", kind, ms, {"transforms": [transforms[edge][n]]}) for n, ms in enumerate(TIMES) for edge in (1, 3)]
    write_bag(
        "raw/a.mcap",
        [*joints(TIMES), *moving, ("/tf_static", kind, 0, {"transforms": [transforms[0][0], transforms[2][0]]})],
    )
    row = first_row(
        project.build(sources=source(features={"tool": {"topic": "/tf", "frames": ["eye", "tool"]}})), "tool"
    )
    expected = np.linalg.inv(matrices[3]) @ matrices[0] @ matrices[1] @ matrices[2]
    assert np.allclose(row[:3], expected[:3, 3])
    assert np.allclose(Rotation.from_quat(row[3:]).as_matrix(), expected[:3, :3])
    told = refusal(project, sources=source(features={"tool": {"topic": "/tf", "frames": ["eye", "hand"]}}))
    assert "Its frames are: arm, base, eye, tool, world" in told


@pytest.mark.parametrize(
    ("encoding", "pixel", "expected"),
    [
        ("rgb8", [200, 100, 50], [200, 100, 50]),
        ("bgr8", [50, 100, 200], [200, 100, 50]),
        ("bgra8", [50, 100, 200, 9], [200, 100, 50]),
        ("mono8", [70], [70] * 3),
        ("16UC1", [1, 2], 258),
        ("yuv422", [90, 81, 240, 81], [255, 0, 0]),
        ("yuv422_yuy2", [81, 90, 81, 240], [255, 0, 0]),
    ],
)
def test_raw_images_with_padded_rows(encoding, pixel, expected):
    row = bytes(pixel * (4 if "yuv" in encoding else 8)) + b"\xff" * 3
    fields = {"encoding": encoding, "width": 8, "height": 4, "step": len(row), "is_bigendian": 1, "data": row * 4}
    image = image_of(fields)
    assert image.shape[:2] == (4, 8)
    assert np.allclose(image, expected, atol=3)


def test_a_bayer_image_gets_its_colours():
    mosaic = np.tile(np.array([[200, 100], [100, 50]], np.uint8), (4, 4))
    image = image_of({"encoding": "bayer_rggb8", "width": 8, "height": 8, "step": 8, "data": mosaic.tobytes()})
    assert (image == [200, 100, 50]).all()


def test_depth_becomes_depth_cameras_with_their_units(project):
    levels = np.arange(64 * 64, dtype=np.uint16).reshape(64, 64)
    metres = np.where(levels == 5, np.nan, levels / 1000).astype(np.float32)
    raw = {"encoding": "32FC1", "width": 64, "height": 64, "step": 256, "data": metres.tobytes()}
    messages = each("/raw", "sensor_msgs/Image", raw)
    for kind in ("16UC1", "32FC1"):
        packed = {
            "format": f"{kind}; compressedDepth png",
            "data": struct.pack("<iff", 0, 100, -1) + encoded(levels, "PNG"),
        }
        messages += each(f"/{kind}", "sensor_msgs/CompressedImage", packed)
    write_bag("raw/a.mcap", joints(TIMES) + messages)
    expected = {
        "raw": ("m", np.nan_to_num(metres)),
        "16UC1": ("mm", levels),
        "32FC1": ("m", 100 / (levels + 1) * (levels > 0)),
    }
    release = project.build(sources=source(features={f"depth.{name}": {"topic": name} for name in expected}))
    assert "picture.depth_invalid" in release.codes("repair")
    rows = pq.read_table(release.root / "data").to_pylist()
    for name, (unit, depth) in expected.items():
        assert release.info["features"][f"depth.{name}"]["info"]["depth_unit"] == unit
        assert np.allclose(read_picture(rows[0][f"depth.{name}"]["bytes"]), depth)


@pytest.mark.parametrize("codec", ["h264", "h265", "av1"])
def test_video_packets_start_at_their_first_keyframe(project, codec):
    times = range(0, 700, 25)
    write_bag("raw/a.mcap", joints(times) + packets(times, codec)[3:])
    assert shown(project.build(sources=source("/top/video"))) == list(range(250, 700, 50))


@pytest.mark.parametrize(("codec", "told"), [("h264", "time.stale"), ("h265", "does not decode")])
def test_images_after_a_lost_packet_never_ship(project, codec, told):
    times = range(0, 1500, 50)
    messages = packets(times, codec)
    del messages[12]
    write_bag("raw/a.mcap", joints(times) + messages)
    assert told in refusal(project, sources=source("/top/video"))


def test_images_that_no_row_takes_are_not_decoded(project, monkeypatch):
    write_bag("raw/a.mcap", joints(range(0, 200, 10)) + camera(range(0, 200, 10)))
    decoded = set()
    for module in (reader, rereading):
        monkeypatch.setattr(
            module, "image_of", lambda one: decoded.add(one.header.stamp.nanosec // MS) or image_of(one)
        )
    assert shown(project.build(sources=source("/top/image_raw/compressed"))) == sorted(decoded) == list(TIMES)


def test_parameter_sets_in_a_message_of_their_own(project):
    times = range(0, 300, 50)
    (*head, fields), *others = packets(times, "h264")
    cut = fields["data"].index(b"\0\0\1\x65")
    parts = [(*head, fields | {"data": part}) for part in (fields["data"][:cut], fields["data"][cut:])]
    write_bag("raw/a.mcap", joints(times) + parts + others)
    assert shown(project.build(sources=source("/top/video"))) == list(times)


def test_the_loss_of_a_whole_keyframe_interval_is_reported(project):
    times = range(0, 1600, 50)
    messages = packets(times, "h264")
    write_bag("raw/a.mcap", joints(times) + messages[:4] + messages[14:])
    told = refusal(project, sources=source("/top/video", max_age=1))
    assert "bag.packet_gap" in paste(project, told, "accept").codes("warning")


RED = np.full((64, 64, 3), (200, 40, 20), np.uint8)


def compressed(form, image, kind="JPEG"):
    return each("/top", "sensor_msgs/CompressedImage", {"format": form, "data": encoded(image, kind)})


def is_red(release):
    return np.allclose(np.mean(read_items(release.root)[0][TOP], axis=(0, 1)), RED[0, 0], atol=8)


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"format": "jpeg"}, Kind.COLOUR),
        ({"format": "rgb8; jpeg compressed bgr8"}, Kind.COLOUR),
        ({"format": "bgr8; tiff compressed "}, Kind.COLOUR),
        ({"format": "rgba8; tiff compressed "}, Kind.SWAPPED),
        ({"format": "bgr8; png compressed rgb8"}, Kind.UNKNOWN),
        ({"format": "rgb8; jpeg compressed "}, Kind.UNKNOWN),
        ({"encoding": "8UC3", "header": {}}, Kind.UNSTATED),
        ({"encoding": "8UC3", "timestamp": {}}, Kind.SWAPPED),
    ],
)
def test_what_an_encoding_says_of_red_and_blue(fields, kind):
    assert kind_of(fields) is kind


def test_colours_are_swapped_once_where_that_is_known_and_asked_for_where_it_is_not(project):
    write_bag("raw/a.mcap", joints(TIMES) + compressed("rgb8; tiff compressed ", RED[..., ::-1], "TIFF"))
    assert is_red(project.build(sources=source("/top")))
    assert is_red(project.build(sources=source("/top", channel_order="bgr")))
    write_bag("raw/a.mcap", joints(TIMES) + compressed("rgb8; jpeg compressed rgb8", RED[..., ::-1]))
    assert "channel_order" in refusal(project, sources=source("/top"))
    assert is_red(project.build(sources=source("/top", channel_order={TOP: "bgr"})))


@pytest.mark.parametrize(
    ("encoding", "chroma"),
    [("nv12", [90, 240] * 4 + [0] * 2), ("nv21", [240, 90] * 4 + [0] * 2), ("nv24", [90, 240] * 8 + [0] * 4)],
)
def test_planar_images_with_padded_rows(encoding, chroma):
    data = bytes(([81] * 8 + [0] * 2) * 4 + chroma * (4 if encoding == "nv24" else 2))
    image = image_of({"encoding": encoding, "width": 8, "height": 4, "step": 10, "data": data})
    assert image.shape == (4, 8, 3)
    assert np.allclose(image, [255, 0, 0], atol=3)


def test_images_of_16_bits_that_were_stored_with_8(project):
    write_bag("raw/a.mcap", joints(TIMES) + compressed("mono16; jpeg compressed mono8", RED[..., 1]))
    release = project.build(sources=source("/top"))
    assert "bag.low_bits" in release.codes("warning")
    assert (read_picture(pq.read_table(release.root / "data")[TOP][0]["bytes"].as_py()) == 40 * 256).all()
    write_bag("raw/a.mcap", joints(TIMES) + compressed("16UC1; jpeg compressed ", RED[..., 1]))
    told = refusal(project)
    assert "the depth was stored as JPEG of 8 bits" in told
    assert TOP not in paste(project, told, "drop_features").info["features"]


def raw_images(*encoded_images):
    """Each of the two images is sent twice."""
    return [
        ("/top", "sensor_msgs/msg/Image", ms, header(ms) | {"encoding": encoding, "width": 64, "height": 64} | data)
        for ms, (encoding, image) in zip(TIMES, [pair for pair in encoded_images for _ in range(2)], strict=True)
        for data in [{"data": image.tobytes()}]
    ]


def test_an_encoding_may_change_only_if_its_meaning_stays(project):
    write_bag("raw/a.mcap", joints(TIMES) + raw_images(("rgb8", RED), ("bgr8", RED[..., ::-1])))
    assert np.allclose([item[TOP] for item in read_items(project.build(sources=source("/top")).root)], RED, atol=8)
    depth = np.ones((64, 64), np.float32)
    write_bag("raw/a.mcap", joints(TIMES) + raw_images(("16UC1", np.uint16(1000 * depth)), ("32FC1", depth)))
    assert "from depth in millimetres (16UC1) to depth in metres (32FC1)" in refusal(project)


def twists(*frames_and_speeds):
    return [
        ("/servo", "geometry_msgs/msg/TwistStamped", ms, header(ms, frame) | {"twist": {"linear": {"z": speed}}})
        for ms, (frame, speed) in zip(TIMES, frames_and_speeds, strict=True)
    ]


def test_a_feature_keeps_one_frame_of_reference(project):
    sources = source(features={"action": {"topic": "/servo"}})
    write_bag("raw/a.mcap", joints(TIMES) + twists(("", 1), ("base", 1), ("/base", 2), ("tool", 0)))
    assert project.build(sources=sources).info["total_frames"] == 4
    write_bag("raw/a.mcap", joints(TIMES) + twists(("base", 1), ("base", 1), ("tool", -1), ("tool", -1)))
    told = refusal(project)
    assert "changes from `base` to `tool`" in told
    assert "bag.mixed" in paste(project, told, "accept").codes("warning")


def test_a_child_frame_or_a_parent_that_changes_is_named(project):
    pose = {"transform": {"rotation": {"w": 1}}}
    messages = joints(TIMES)
    for ms, frame in zip(TIMES, ("table", "table", "hand", "hand"), strict=True):
        transform = header(ms, frame) | pose | {"child_frame_id": "cup"}
        messages.append(("/tf", "tf2_msgs/msg/TFMessage", ms, {"transforms": [transform]}))
        messages.append(
            ("/seen", "geometry_msgs/msg/TransformStamped", ms, header(ms, "eye") | pose | {"child_frame_id": frame})
        )
    write_bag("raw/a.mcap", messages)
    for keys, told in (
        ({"topic": "/seen"}, "from `eye to table` to `eye to hand`"),
        ({"topic": "/tf", "field": "transforms[0].transform"}, "from `table to cup` to `hand to cup`"),
        ({"topic": "/tf", "frames": ["table", "cup"]}, "the parent of `cup` on /tf changes: it has `table` and `hand`"),
    ):
        assert told in refusal(project, sources=source(features={"cup": keys}))


def test_publishers_may_hand_over_or_share_out_the_joints_but_not_take_turns(project):
    def sent(node, times, **keys):
        return joints(times, topic=f"/joint_states from /{node}", **keys)

    finger = sent("gripper", range(5, 1000, 10), names=["finger"])
    write_bag("raw/a.bag", sent("old", range(500)) + sent("new", range(500, 1000, 10)) + finger)
    assert project.build(sources=source(features={"finger": {"topic": "/joint_states"}})).info["total_episodes"] == 1
    write_bag("raw/b.bag", sent("driver", range(0, 1000, 10)) + sent("gui", range(5, 1000, 100)) + finger)
    assert "is sent in turns by /driver, /gui" in refusal(project)


@pytest.mark.parametrize(
    ("value_of", "is_sound"),
    [
        (lambda count: 1 + count / 1000 if count % 2 else 0, False),
        (lambda count: 1 + count / 1000 if count % 10 else 0, False),
        (lambda count: 0 if count % 5 else 1 + count / 1000, False),
        (lambda count: (1 + count / 1000) * (count in (3, 7, 30, 34, 60, 66, 90, 93)), True),
        (lambda count: np.random.default_rng(count).normal(), True),
        (lambda count: 0.0015 * (count % 2), True),
        (lambda count: (np.pi - count / 1e6) * (-1) ** count, True),
        (lambda count: count // 10 % 2 + count / 1e6, True),
    ],
    ids=["alternating", "slower", "faster", "taps", "noise", "encoder tick", "wrapping", "gripper"],
)
def test_values_show_a_second_publisher_where_the_file_names_none(project, value_of, is_sound):
    messages = joints(range(0, 1000, 10))
    for count, (*_, fields) in enumerate(messages):
        fields |= {"name": ["waist", "elbow"], "position": [value_of(count), 0]}
    write_bag("raw/a.mcap", messages)
    if is_sound:
        assert project.build(sources=source()).info["total_frames"] == 20
    else:
        assert "jumps back and forth in `waist`" in refusal(project, sources=source())


def test_bags_share_a_frame_of_reference_which_is_not_published(project):
    write_bag("raw/a.mcap", joints(TIMES) + twists(*[("plinth", 1)] * 4))
    write_bag("raw/b.mcap", joints(TIMES) + twists(*[("", 2)] * 4))
    write_bag("raw/c.mcap", joints(TIMES) + twists(*[("flange", 3)] * 4))
    told = refusal(project, sources=source(features={"action": {"topic": "/servo"}}))
    assert "the frame of `action` is `flange`, and in a" in told
    release = paste(project, told, "accept")
    assert "bag.mixed" in release.codes("warning")
    assert not [path for path in release.root.rglob("*") if path.is_file() and b"flange" in path.read_bytes()]


def test_differences_are_sampled_at_their_own_rate(project):
    times = range(0, 1000, 20)
    steps = [("/cmd", "std_msgs/msg/Float64MultiArray", ms + 1, {"data": [ms, 1]}) for ms in times]
    write_bag("raw/a.mcap", joints(times) + steps)
    assert project.build(sources=source(features={"action": {"topic": "/cmd", "names": ["vx", "vy"]}}))
    told = refusal(project, sources=source(features={"action": {"topic": "/cmd", "names": ["dx", "dy"]}}))
    assert "time.differences" in told
    assert read_episodes(paste(project, told, "fps").root, "action")[0][:, 0].tolist() == list(times)


@pytest.mark.parametrize(
    ("name", "kind", "set_at"),
    [("next.reward", "Float32", 520), ("next.reward", "Float32", 500), ("next.success", "Bool", 520)],
)
def test_an_outcome_between_ticks_is_not_lost(project, name, kind, set_at):
    times = range(0, 1000, 20)
    outcomes = words("/outcome", *[(ms + 1, ms in (set_at, 540)) for ms in times], kind=kind)
    write_bag("raw/a.mcap", joints(times) + outcomes)
    told = refusal(project, sources=source(fps=10, features={name: {"topic": "/outcome"}}))
    assert "bag.outcome" in told
    project.dataset["fps"] = 10
    values = read_episodes(paste(project, told, "fps").root, name)[0].ravel()
    assert values.tolist() == [0] * 5 + [1 if kind == "Bool" else 2] + [0] * 4


@pytest.mark.parametrize(("factor", "is_sound"), [(57.3, False), (1000, False), (20, True)])
def test_positions_keep_their_unit_within_an_episode(project, factor, is_sound):
    messages = joints(range(0, 1000, 10))
    for count, (*_, fields) in enumerate(messages):
        position = (np.array([0.5, -1]) + count / 500) * (factor if count > 50 else 1)
        fields |= {"name": ["waist", "elbow"], "position": position.tolist()}
    write_bag("raw/a.mcap", messages)
    if is_sound:
        assert project.build(sources=source()).info["total_frames"] == 20
    else:
        assert "seems to change its unit at row 11" in refusal(project, sources=source())
