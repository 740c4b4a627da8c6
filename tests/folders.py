"""Writes episode folders for tests, as a lab's own recorder would. Pictures are stamped as in recordings.py."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from recordings import JOINTS, STATE, TOP, WRIST, stamped, write_video

EPOCH_NS = 1_714_373_556_409_885_123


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
