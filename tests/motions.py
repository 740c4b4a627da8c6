"""A robot that moves smoothly and follows its commands, and the ways in which its recordings go wrong."""

import numpy as np

from recordings import STATE, write_recording

FRAMES, LAG = 90, 2


def reach(seed, frames=FRAMES, unit=1):
    """State and action of four joints and a gripper, with a little sensor noise."""
    random = np.random.default_rng(seed)
    time = np.arange(frames + LAG)[:, None] / 30
    path = random.uniform(1, 2, 5) + random.uniform(0.3, 0.8, 5) * np.sin(
        random.uniform(1, 3, 5) * time + random.uniform(0, 6, 5)
    )
    state = path[:-LAG] + random.normal(0, 1e-4, (frames, 5))
    return (unit * state).astype(np.float32), (unit * path[LAG:]).astype(np.float32)


def write_motions(root, pairs, **keys):
    states, actions = zip(*pairs, strict=True)
    extra = {STATE: np.vstack(states), "action": np.vstack(actions)}
    return write_recording(root, lengths=list(map(len, states)), extra=extra, **{"cameras": ()} | keys)


def write_pausing(root, episodes=1, **keys):
    """In 120 frames, the action rests from frame 20 to 50 and from 70 to 100. The gripper closes at 60."""
    frames = np.arange(120)
    path = frames - np.clip(frames - 20, 0, 30) - np.clip(frames - 70, 0, 30)
    features = {"action": np.stack([path, -path], axis=1), "action.gripper": (frames >= 60) & (frames < 110)}
    extra = {name: np.concatenate([values] * episodes).astype(np.float32) for name, values in features.items()}
    return write_recording(root, lengths=[120] * episodes, extra=extra, **{"cameras": ()} | keys)
