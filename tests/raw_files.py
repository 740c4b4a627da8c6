"""Writes HDF5 and Zarr episodes in the known layouts, with the stamped pictures of `recordings`."""

import json
from pathlib import Path

import h5py
import numpy as np
import zarr

from recordings import png, stamped, write_video


def who(source, episode, frames, dtype=np.float32):
    return np.array([[source, episode, frame] for frame in range(frames)], dtype)


def film(source, episode, frames, camera=0, size=(64, 64)):
    return np.stack([stamped(source, episode, frame, camera, size=size) for frame in range(frames)])


def actions(episode, frames):
    return np.random.default_rng(episode).normal(size=(frames, 4))


def write_hdf5(path, arrays, attributes=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **options)
        for group, found in (attributes or {}).items():
            file.require_group(group).attrs.update(found)
    return Path(path)


def write_aloha(path, episode=0, frames=9, *, jpeg=False, swapped=False, size=(64, 64), **options):
    arrays = {"action": actions(episode, frames), "observations/qpos": who(1, episode, frames)}
    arrays |= {"observations/qvel": actions(9, frames), "base_action": actions(8, frames)[:, :2]}
    for number, camera in enumerate(("top", "wrist")):
        pictures = film(1, episode, frames, number, size)[..., :: -1 if swapped else 1]
        if jpeg:
            files = [np.frombuffer(png(picture, "JPEG"), np.uint8) for picture in pictures]
            arrays["compress_len"] = np.array([[len(file) for file in files]] * 2, np.float32)
            pictures = np.stack([np.pad(file, (0, 4000 - len(file))) for file in files])
        arrays[f"observations/images/{camera}"] = pictures
    return write_hdf5(path, arrays, {"/": {"sim": False, "compress": jpeg}}, **options)


def write_demos(path, layout, numbers=(0, 2, 10), frames=8):
    arrays, attributes = {}, {"data": {"env_args": json.dumps({"type": 1, "env_kwargs": {"control_freq": 20}})}}
    for number in numbers:
        state, pictures = who(2, number, frames), film(2, number, frames)
        demo = {
            "actions": actions(number, frames),
            "rewards": np.zeros(frames),
            "dones": np.arange(frames) == frames - 1,
        }
        if layout == "robomimic":
            demo |= {"obs/robot0_eef_pos": state, "obs/robot0_eef_quat": actions(1, frames).astype(np.float32)}
            demo |= {"obs/robot0_gripper_qpos": state[:, :2], "obs/top": pictures, "states": actions(3, frames)}
            arrays["mask/valid"] = np.array(["demo_2"], "S")
        elif layout == "libero":
            demo |= {"obs/ee_states": state, "obs/gripper_states": state[:, :2], "obs/top": pictures[:, ::-1]}
            attributes["data"]["problem_info"] = json.dumps({"language_instruction": "open the top drawer"})
        else:
            demo |= {"obs/state": state, "obs/top": pictures, "initial_state/robot/joint_position": state[:1]}
            demo["states/rigid_object/cube/pose"] = np.tile(np.eye(4, dtype=np.float32), (frames, 1, 1))
            attributes["data"]["env_args"] = json.dumps({"env_name": "Isaac-Stack", "type": 2})
        arrays |= {f"data/demo_{number}/{name}": values for name, values in demo.items()}
        attributes[f"data/demo_{number}"] = {"num_samples": frames, "success": True, "model_file": "<mujoco/>" * 999}
    return write_hdf5(path, arrays, attributes)


def write_zarr(path, arrays, zarr_format=2, chunk=5):
    root = zarr.open_group(str(path), mode="w", zarr_format=zarr_format)
    for name, values in arrays.items():
        root.create_array(name, data=values, chunks=(chunk, *values.shape[1:]), config={"write_empty_chunks": True})
    return Path(path)


def write_buffer(path, lengths=(7, 9), *, zarr_format=2, pictures=np.uint8, extra=None):
    arrays = {
        "meta/episode_ends": np.cumsum(lengths),
        "data/action": actions(0, sum(lengths)),
        "data/state": np.vstack([who(3, episode, frames) for episode, frames in enumerate(lengths)]),
    }
    if pictures:
        arrays["data/top"] = np.vstack([film(3, *pair) for pair in enumerate(lengths)]).astype(pictures)
    return write_zarr(path, arrays | (extra or {}), zarr_format)


def write_real_robot(folder, lengths=(7, 9), stride=3, spare=1):
    """Rows at 10 Hz, and video in which only every `stride`-th frame has the row's stamp."""
    times = {"data/timestamp": 1.7e9 + np.arange(sum(lengths)) / 10}
    write_buffer(Path(folder, "replay_buffer.zarr"), lengths, pictures=None, extra=times)
    for episode, frames in enumerate(lengths):
        pictures = [stamped(3, episode, k // stride + 100 * (k % stride), 0) for k in range(frames * stride + spare)]
        write_video(Path(folder, f"videos/{episode}/0.mp4"), pictures, fps=10 * stride, gop=12)
    return Path(folder)


def write_campaign(root, frames=8):
    """Two batches, with two looks of each episode. One episode failed, and each stands still at its start."""
    joints = ["shoulder", "elbow", "panda_finger_joint1"]
    for number, name in enumerate(("a/ep_0000", "a/ep_0001", "b/ep_0000")):
        folder = root / "data" / name
        positions = np.maximum(np.arange(frames) - 3, 0)[:, None] * np.array([0.1, 0.2 * number, 0.005])
        for view in ("top", "top_draw1"):
            write_video(folder / f"imgs/{view}.mp4", film(4, number, frames, len(view), (32, 32)), fps=10)
            render = {"frame_indices": list(range(frames)), "fps": 10, "size": [32, 32], "joint_names": joints}
            (folder / f"imgs/render_{view}.json").write_text(json.dumps(render | {"scene_description": "Goal: stack"}))
        np.savez(
            folder / "traj.npz",
            **{"robot/joint_pos": positions, "robot/joint_target": positions + 0.01, "action": positions / 10},
        )
        (folder / "meta.json").write_text(json.dumps({"success": number != 1, "sim_dt": 0.01}))
