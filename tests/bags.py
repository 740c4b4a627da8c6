"""Writes bags in which every value says when it was measured."""

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from episeal.video.priority import priority_kept
from recordings import stamped

START = 1_700_000_000 * 10**9
MS = 10**6
JOINTS = ["waist", "elbow"]
STATE, TOP = "observation.state", "observation.images.top"
CUSTOM = {
    "lab_msgs/msg/Grip": "std_msgs/Header header\nfloat32 width\nint32[2] forces",
    "foxglove_msgs/msg/CompressedVideo": "time timestamp\nstring frame_id\nuint8[] data\nstring format",
}
STORES = {True: get_typestore(Stores.ROS1_NOETIC), False: get_typestore(Stores.ROS2_HUMBLE)}
for _store in STORES.values():
    for _name, _text in CUSTOM.items():
        _store.register(get_types_from_msg(_text, _name))


def stamp(ms):
    seconds, rest = divmod(START + round(ms * MS), 10**9)
    return {"sec": seconds, "nanosec": rest}


def header(ms, frame=""):
    return {"header": {"stamp": stamp(ms), "frame_id": frame}}


def made(store, kind, detail, given):
    """A value of a ROS type, with zeros for what is not given."""
    if kind == Nodetype.BASE:
        return given if given is not None else "" if detail[0] == "string" else 0
    if kind == Nodetype.NAME:
        fields = store.fielddefs[detail][1]
        return store.types[detail](
            **{name: made(store, *form, (given or {}).get(name.lower())) for name, form in fields}
        )
    (inner, part), size = detail
    if inner == Nodetype.BASE and part[0] != "string":
        given = np.zeros(size if kind == Nodetype.ARRAY else 0) if given is None else given
        return np.frombuffer(given, np.uint8) if isinstance(given, bytes) else np.asarray(given, part[0])
    return [made(store, inner, part, one) for one in given or ()]


def serialized(name, fields, *, is_ros1=False):
    store = STORES[is_ros1]
    return bytes(
        (store.serialize_ros1 if is_ros1 else store.serialize_cdr)(made(store, Nodetype.NAME, name, fields), name)
    )


def write_bag(path, messages, *, compression=None, definitions=True, metadata=None, is_sorted=False):
    """`messages` are (topic, type, receive time in ms, fields). The suffix chooses the kind: none is a ROS 2 folder.

    In a ROS 1 bag, a topic may name its publisher, as in `/command from /teleop`.
    """
    path, known = Path(path), {}
    path.parent.mkdir(parents=True, exist_ok=True)
    messages = messages if is_sorted else sorted(messages, key=lambda message: message[2])
    if path.suffix == ".mcap":
        with path.open("wb") as file:
            writer = McapWriter(file, chunk_size=8000, compression=compression or CompressionType.ZSTD)
            writer.start("ros2")
            for topic, name, ms, fields in messages:
                if topic not in known:
                    text = STORES[False].generate_msgdef(name, ros_version=2)[0] * definitions
                    known[topic] = writer.register_channel(
                        topic, "cdr", writer.register_schema(name, "ros2msg", text.encode())
                    )
                writer.add_message(known[topic], START + round(ms * MS), serialized(name, fields), 0)
            writer.add_metadata("episode", metadata or {})
            writer.finish()
        return path
    is_ros1 = path.suffix == ".bag"
    writer = rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=9)
    writer.chunk_threshold = 8000
    if compression:
        writer.set_compression(*compression)
    with writer:
        for topic, name, ms, fields in messages:
            if topic not in known:
                own, _, node = topic.partition(" from ")
                sender = {"callerid": node} if node else {}
                known[topic] = writer.add_connection(own, name, typestore=STORES[is_ros1], **sender)
            writer.write(known[topic], START + round(ms * MS), serialized(name, fields, is_ros1=is_ros1))
        for key, value in (metadata or {}).items():
            writer.set_custom_data(key, value)
    return path


def joints(times, *, topic="/joint_states", names=JOINTS, delay=1, offset=0):
    """Joint n is at `ms + n / 10`. Every other message lists the joints backwards."""
    messages = []
    for count, ms in enumerate(times):
        order = names[:: -1 if count % 2 else 1]
        values = {"name": order, "position": [ms + [*JOINTS, "finger"].index(name) / 10 for name in order]}
        messages.append((topic, "sensor_msgs/msg/JointState", ms + delay, header(ms + offset) | values))
    return messages


def encoded(image, form="JPEG"):
    buffer = io.BytesIO()
    Image.fromarray(image).save(buffer, form, quality=95)
    return buffer.getvalue()


def picture(ms):
    return stamped(0, *divmod(int(ms), 256), 0)


def camera(times, *, topic="/top/image_raw/compressed", delay=80):
    kind = "sensor_msgs/msg/CompressedImage"
    return [
        (topic, kind, ms + delay, header(ms) | {"format": "rgb8; jpeg compressed bgr8", "data": encoded(picture(ms))})
        for ms in times
    ]


def packets(times, codec, *, topic="/top/video"):
    """A keyframe every ten frames."""
    name, options = {
        "h264": ("libx264", {"bf": "0", "g": "10", "crf": "10", "sc_threshold": "0"}),
        "h265": ("libx265", {"x265-params": "bframes=0:keyint=10:scenecut=0:log-level=0:crf=10:repeat-headers=1"}),
        "av1": ("libsvtav1", {"g": "10", "crf": "10", "svtav1-params": "pred-struct=1:lp=1"}),
    }[codec]
    encoder = av.CodecContext.create(name, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 64, "yuv420p", Fraction(1, 30)
    encoder.options, found = options, []
    with priority_kept():
        encoder.open()
    for number, ms in enumerate(times):
        frame = av.VideoFrame.from_ndarray(picture(ms), "rgb24").reformat(format="yuv420p")
        frame.pts = number
        found += encoder.encode(frame)
    kind = "foxglove_msgs/msg/CompressedVideo"
    return [
        (topic, kind, ms + 20, {"timestamp": stamp(ms), "format": codec, "data": bytes(packet)})
        for ms, packet in zip(times, [*found, *encoder.encode(None)], strict=True)
    ]


def words(topic, *pairs, kind="String"):
    return [(topic, f"std_msgs/msg/{kind}", ms, {"data": value}) for ms, value in pairs]


def source(*cameras, path="raw/*", **keys):
    features = {STATE: {"topic": "/joint_states", "names": JOINTS}}
    features |= {name: {"topic": topic} for name, topic in zip((TOP, "observation.images.side"), cameras, strict=False)}
    return [{"path": path, "fps": 20, "task": "wave"} | keys | {"features": features | keys.get("features", {})}]
