"""Episode folders: series of JPEGs beside the same from HDF5, and planning for thousands of folders."""

import io

import h5py
import numpy as np
from PIL import Image

import inputs
from project import Row, project

EPISODES, FRAMES, CAMERAS, JOINTS = 4, 300, ("cam0", "cam1"), 14
MANY_FOLDERS, FEW_IMAGES = 10_000, 10
SOURCE = {"path": "raw/*", "fps": inputs.FPS, "task": "sort the parts"}


def _described(cameras):
    features = {f"observation.images.{camera}": {"file": f"{camera}/*.jpg"} for camera in cameras}
    return SOURCE | {"features": {"action": {"file": "joints.csv"}} | features}


def _jpegs(size, count, seed):
    for image in inputs.footage(*size, count, seed):
        Image.fromarray(image).save(buffer := io.BytesIO(), "JPEG", quality=90)
        yield buffer.getvalue()


def _actions(episode, frames):
    return np.random.default_rng(episode).normal(0, 0.01, (frames, JOINTS)).cumsum(axis=0)


def _write_folder(folder, actions, series):
    for camera, contents in series.items():
        (folder / camera).mkdir(parents=True)
        for frame, content in enumerate(contents):
            (folder / f"{camera}/{frame:06d}.jpg").write_bytes(content)
    headings = ",".join(f"joint{number}" for number in range(JOINTS))
    np.savetxt(folder / "joints.csv", actions, delimiter=",", header=headings, comments="")


def folders(_peers):
    episodes = []
    for episode in range(EPISODES):
        clips = [list(_jpegs((480, 640), inputs.CLIP_FRAMES, 2 * episode + place)) for place in range(len(CAMERAS))]
        series = [[clip[frame % len(clip)] for frame in range(FRAMES)] for clip in clips]
        episodes.append(dict(zip(CAMERAS, series, strict=True)))
    with project(sources=[SOURCE | {"channel_order": "rgb"}]) as lab:
        (lab.folder / "raw").mkdir()
        for number, series in enumerate(episodes):
            with h5py.File(lab.folder / f"raw/{number}.hdf5", "w") as file:
                file["action"] = _actions(number, FRAMES)
                for camera, contents in series.items():
                    array = file.create_dataset(camera, (FRAMES,), h5py.vlen_dtype(np.uint8))
                    for frame, content in enumerate(contents):
                        array[frame] = np.frombuffer(content, np.uint8)
        arrays = lab.typical_build()
        lab.assert_sound(frame=EPISODES * FRAMES)
    with project(sources=[_described(CAMERAS)]) as lab:
        for number, series in enumerate(episodes):
            _write_folder(lab.folder / f"raw/{number}", _actions(number, FRAMES), series)
        ours = lab.typical_build()
        lab.assert_sound(frame=EPISODES * FRAMES)
    work = f"Convert {EPISODES * FRAMES * len(CAMERAS):,} JPEGs from folders"
    yield Row(work, ours.seconds, "ours from HDF5", arrays.seconds, 1.1, ours.job_mb)


def _with_folders(lab, numbers):
    series = {CAMERAS[0]: list(_jpegs((64, 64), FEW_IMAGES, 0))}
    for number in numbers:
        _write_folder(lab.folder / f"raw/take{number:05d}", _actions(number, FEW_IMAGES), series)


def many_folders(_peers):
    with project(sources=[_described(CAMERAS[:1])]) as lab:
        _with_folders(lab, range(MANY_FOLDERS // 10))
        few = lab.build("-n")
        _with_folders(lab, range(MANY_FOLDERS // 10, MANY_FOLDERS))
        many = lab.build("-n")
        assert f"{MANY_FOLDERS:,} of {MANY_FOLDERS:,} records to convert" in many.output
    yield Row(f"Dry run of {MANY_FOLDERS:,} new folders", many.seconds, "", 15, 1, many.job_mb)
    yield Row(f"Dry run of {MANY_FOLDERS:,} new folders", many.seconds, "ours of a tenth as many", few.seconds, 11)


def built_folders(_peers):
    with project(sources=[_described(CAMERAS[:1])]) as lab:
        _with_folders(lab, range(MANY_FOLDERS // 10))
        few = lab.typical_build()
        _with_folders(lab, range(MANY_FOLDERS // 10, MANY_FOLDERS))
        many, dry = lab.typical_build(), lab.build("-n")
        assert "up to date" in dry.output
    yield Row(
        f"Convert {MANY_FOLDERS:,} folders", many.seconds, "ours of a tenth as many", few.seconds, 11, many.job_mb
    )
    yield Row("Their dry run, once built", dry.seconds, "", 15, 1, dry.job_mb)
