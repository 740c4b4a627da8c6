"""Recordings whose cameras see the robot move, and the faults that cameras have."""

import numpy as np

from recordings import STATE, TOP, WRIST, video_file, write_recording, write_video

FRAMES = 60


def path_of(frames, seed):
    """A position that never rests, at a speed that changes often."""
    knots = np.random.default_rng(seed).uniform(1, 4, frames // 4 + 2)
    return np.interp(np.arange(frames) / 4, np.arange(len(knots)), knots).cumsum()


def filmed(positions, camera):
    """Stripes that move over half of a view. The other half tells the cameras apart."""
    stripes = 128 + 100 * np.sin((np.arange(64) + positions[:, None]) / 8)
    pictures = np.repeat(stripes[:, None, :], 64, axis=1)
    pictures[:, :32] = 230
    return np.stack([pictures if camera == TOP else pictures[:, ::-1]] * 3, axis=-1).astype(np.uint8)


def write_scene(root, *, episodes=3, frames=FRAMES, source=1, late=0, harm=None, rests=False):
    """`harm` may change an episode's pictures, and is given its number and them by camera."""
    paths = [path_of(frames + late, 10 * source + number) * (not rests) for number in range(episodes)]
    state = np.concatenate([path[late:] for path in paths])[:, None].repeat(5, axis=1).astype(np.float32)
    lengths = [frames] * episodes
    write_recording(root, source=source, lengths=lengths, cameras=(TOP, WRIST), per_file=episodes, extra={STATE: state})
    views = [{camera: filmed(path[:frames], camera) for camera in (TOP, WRIST)} for path in paths]
    for number, pictures in enumerate(views if harm else ()):
        harm(number, pictures)
    for camera in (TOP, WRIST):
        write_video(video_file(root, camera), np.concatenate([pictures[camera] for pictures in views]))


def freeze_and_darken(number, pictures):
    if number == 1:
        pictures[TOP][20:44] = pictures[TOP][19]
    if number == 2:
        pictures[WRIST][30:45] = 0


def swap(_number, pictures):
    pictures[TOP], pictures[WRIST] = pictures[WRIST], pictures[TOP]
