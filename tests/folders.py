"""Writes episode folders for tests, as a lab's own recorder would. Pictures are stamped as in recordings.py."""

import csv
from pathlib import Path

import av
import numpy as np
from PIL import Image

from recordings import JOINTS, STATE, TOP, WRIST, stamped, write_video

EPOCH_NS = 1_714_373_556_409_885_123
B_FRAMES = {"x264-params": "bframes=2:b-adapt=0:scenecut=0"}


def state(episode, frames):
    """Its first three channels say whose rows they are."""
    frame = np.arange(frames)
    return np.column_stack([0 * frame, 0 * frame + episode, frame, np.sin(frame / 7 + episode), frame % 4 / 4])


def write_csv(path, columns, **dialect):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", newline="") as file:
        writer = csv.writer(file, **dialect)
        writer.writerow(columns)
        writer.writerows(zip(*(np.asarray(values).tolist() for values in columns.values()), strict=True))


def joint_columns(episode, frames):
    return dict(zip(JOINTS, state(episode, frames).T, strict=True))


def write_images(folder, episode, names, camera=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for frame, name in enumerate(names):
        Image.fromarray(stamped(0, episode, frame, camera)).save(Path(folder, name), quality=95)


def write_episode(folder, episode, frames=12, video_fps=10):
    """A table, a series of images and a video, all of one length."""
    write_csv(Path(folder, "joints.csv"), joint_columns(episode, frames))
    write_images(Path(folder, "top"), episode, [f"im_{frame}.jpg" for frame in range(frames)])
    write_video(Path(folder, "wrist.mp4"), [stamped(0, episode, frame, 1) for frame in range(frames)], fps=video_fps)
    return Path(folder)


def source(features=None, **keys):
    """The source of those episodes. A feature that is None is left out."""
    usual = {STATE: {"file": "joints.csv"}, TOP: {"file": "top/*.jpg"}, WRIST: {"file": "wrist.mp4"}}
    features = {name: keys_of for name, keys_of in (usual | (features or {})).items() if keys_of}
    given = {"path": "raw/*", "fps": 10, "task": "wipe the table", "features": features} | keys
    return [{key: value for key, value in given.items() if value is not None}]


def film(path, pictures, fps=60, codec="libx264", pix_fmt="yuv420p", options=None, times=None, **header):
    """A video in the container that its suffix names. The `header` may have a `tag`, a `rotation` and `colours`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    colours = header.get("colours", {})
    with av.open(str(path), "w") as output:
        stream = output.add_stream(codec, rate=fps, options={"g": "4", "threads": "1"} | (options or {}))
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = pix_fmt
        for key, value in colours.items():
            setattr(stream.codec_context, key, value)
        if "tag" in header:
            stream.codec_context.codec_tag = header["tag"]
        if "rotation" in header:
            stream.set_display_rotation(header["rotation"])
        for time, picture in zip(times or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            frame = frame.reformat(format=pix_fmt, **{f"dst_{key}": value for key, value in colours.items()})
            frame.pts = time
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))


def write_filmed_episode(folder, episode, file, **coding):
    write_csv(Path(folder, "joints.csv"), joint_columns(episode, 12))
    film(Path(folder, file), [stamped(0, episode, frame, 0) for frame in range(12)], **coding)
