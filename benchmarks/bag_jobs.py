"""A bag with two JPEG cameras and fast joints, beside the same images from HDF5, and a bag ten times as long."""

import io
import itertools
from functools import cache

import h5py
import numpy as np
from mcap.writer import CompressionType, Writer
from PIL import Image
from rosbags.typesys import Stores, get_typestore

import inputs
from project import Row, project

STORE = get_typestore(Stores.ROS2_HUMBLE)
IMAGE, JOINTS = "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/JointState"
NAMES, START, SECOND = [f"joint{number}" for number in range(14)], 1_700_000_000 * 10**9, 10**9
FRAMES, JOINT_RATE = 600, 500
SOURCE = {"path": "raw/*", "fps": inputs.FPS, "task": "sort"}
FEATURES = {"action": {"topic": "/joints"}} | {f"observation.images.cam{n}": {"topic": f"/cam{n}"} for n in (0, 1)}


def _jpegs(camera):
    """At the highest quality, so that the long bag passes 2 GB."""
    for image in inputs.footage(480, 640, inputs.CLIP_FRAMES, camera):
        Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=100, subsampling=0)
        yield np.frombuffer(buffer.getvalue(), np.uint8)


def write_bag(path, clips, frames):
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        writer = Writer(file, compression=CompressionType.NONE)
        writer.start("ros2")
        schemas = {
            name: writer.register_schema(name, "ros2msg", STORE.generate_msgdef(name, ros_version=2)[0].encode())
            for name in (IMAGE, JOINTS)
        }
        joints = writer.register_channel("/joints", "cdr", schemas[JOINTS])
        cameras = [writer.register_channel(f"/cam{number}", "cdr", schemas[IMAGE]) for number in (0, 1)]

        def add(channel, name, time, *fields):
            stamp = STORE.types["builtin_interfaces/msg/Time"](*divmod(time, SECOND))
            message = STORE.types[name](STORE.types["std_msgs/msg/Header"](stamp, ""), *fields)
            writer.add_message(channel, time + 10**6, bytes(STORE.serialize_cdr(message, name)), time)

        joint_times = itertools.count(START, SECOND // JOINT_RATE)
        for frame in range(frames):
            shown = START + round(frame * SECOND / inputs.FPS)
            for time in joint_times:
                add(joints, JOINTS, time, NAMES, *[np.sin((time - START) / SECOND + np.arange(len(NAMES)))] * 3)
                if time >= shown:
                    break
            for channel, clip in zip(cameras, clips, strict=True):
                add(channel, IMAGE, shown, "jpeg", clip[frame % len(clip)])
        writer.finish()


@cache
def _clips():
    return [list(_jpegs(camera)) for camera in (0, 1)]


@cache
def _converted_bag(frames):
    """The cost of a clean build, and the bag's gigabytes."""
    with project(sources=[SOURCE | {"features": FEATURES}]) as lab:
        write_bag(path := lab.folder / "raw/a.mcap", _clips(), frames)
        cost = lab.typical_build()
        lab.assert_sound(frame=frames)
        return cost, path.stat().st_size / 1e9


def bags(_peers):
    with project(sources=[SOURCE | {"channel_order": "rgb"}]) as lab:
        (lab.folder / "raw").mkdir()
        with h5py.File(lab.folder / "raw/a.hdf5", "w") as file:
            file["action"] = np.sin(np.arange(FRAMES)[:, None] / inputs.FPS + np.arange(len(NAMES)))
            for number, clip in enumerate(_clips()):
                array = file.create_dataset(f"cam{number}", (FRAMES,), h5py.vlen_dtype(np.uint8))
                for frame in range(FRAMES):
                    array[frame] = clip[frame % len(clip)]
        arrays = lab.typical_build()
        lab.assert_sound(frame=FRAMES)
    bag, _ = _converted_bag(FRAMES)
    work = f"Convert {2 * FRAMES:,} images from a bag"
    yield Row(work, bag.seconds, "ours from HDF5", arrays.seconds, 1.3, bag.job_mb)


def long_bag(_peers):
    short, _ = _converted_bag(FRAMES)
    long, gigabytes = _converted_bag(10 * FRAMES)
    yield Row(f"A bag ten times as long, of {gigabytes:.1f} GB", long.seconds, "the short one", short.seconds, 11)
    yield Row("The long bag: largest job", long.job_mb, "", 1000, 1, unit="MB")
