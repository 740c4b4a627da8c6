"""Plants faults at seeded random places in a clip, and encodes the result. The files are kept for the next run."""

import json
import math
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from camera_footage import Clip, track_of
from episeal.recipe.encoding import Encoding
from episeal.video.encode import encode

ENCODINGS = {
    "av1": Encoding(),
    "h264": Encoding(codec="h264", keyframe_interval=250),
    "coarse": Encoding(codec="h264", quality=30, preset="veryfast", keyframe_interval=10),
}
SHORTEST_SECONDS, LONGEST_SECONDS = 0.5, 2.0
MOVING_SHARE = 0.8
SHORT_CLIP = 21  # frames


class Case(NamedTuple):
    """`planted` has a kind, a first and a last frame for each fault. `rows` are the clip's rows that the video has."""

    clip: Clip
    variant: str
    video: Path
    rows: range
    planted: list

    @property
    def robot(self):
        return track_of(self.clip.state[self.rows])


def darkened(pictures, random):
    """A covered lens or a light that fails: a twentieth of the light at most, and the sensor's noise."""
    gain = random.uniform(0, 0.05)
    noise = random.normal(random.uniform(0, 6), random.uniform(2, 8), (3, *pictures[0].shape[:2], 1))
    return [(picture * gain + noise[row % 3]).clip(0, 255).astype(np.uint8) for row, picture in enumerate(pictures)]


def with_stretches(clip, pictures, random):
    is_free = np.ones(len(pictures), bool)
    is_moving = np.append(False, ~track_of(clip.state).is_idle)
    planted, pictures = [], list(pictures)
    margin = math.ceil(clip.fps)
    for _ in range(round(len(pictures) / clip.fps / 2)):
        length = math.ceil(random.uniform(SHORTEST_SECONDS, LONGEST_SECONDS) * clip.fps)
        first = int(random.integers(1, len(pictures) - length + 1))
        rows = slice(first, first + length)
        if not is_free[rows].all() or is_moving[rows].mean() < MOVING_SHARE:
            continue
        is_free[max(first - margin, 0) : first + length + margin] = False
        kind = "frozen" if random.random() < 0.75 else "dark"
        pictures[rows] = [pictures[first - 1]] * length if kind == "frozen" else darkened(pictures[rows], random)
        planted.append((kind, first, first + length - 1))
    return pictures, planted


def with_repeats(clip, pictures, random):
    """A camera that is slower than the rows."""
    taken = np.floor(np.arange(len(pictures)) * random.uniform(0.5, 0.9))
    shown = np.searchsorted(taken, taken)
    return [pictures[row] for row in shown], [("repeated", row, row) for row in range(len(shown)) if shown[row] < row]


def sound(clip, pictures, random):
    return pictures, []


def corner(clip, pictures, random):
    """A sound view that the arm enters and leaves."""
    height, width = (side // 4 * 2 for side in pictures[0].shape[:2])
    top, left = height * random.integers(2), width * random.integers(2)
    return [picture[top : top + height, left : left + width] for picture in pictures], []


def far(clip, pictures, random):
    """A sound view in which all motion is at a fifth of its size."""
    small = [np.asarray(Image.fromarray(picture).reduce(5)) for picture in pictures]
    wide = [pictures[0].copy() for _ in pictures]
    for picture, inset in zip(wide, small, strict=True):
        picture[20 : 20 + inset.shape[0], 30 : 30 + inset.shape[1]] = inset
    return wide, []


def left(clip, pictures, random):
    """With `right`, two cameras that look alike: they share two thirds of their views."""
    return [picture[:, : picture.shape[1] // 8 * 6] for picture in pictures], []


def right(clip, pictures, random):
    return [picture[:, -(picture.shape[1] // 8 * 6) :] for picture in pictures], []


def all_frozen(clip, pictures, random):
    return [pictures[0]] * len(pictures), [("frozen", 0, len(pictures) - 1)]


def all_dark(clip, pictures, random):
    return darkened(pictures, random), [("dark", 0, len(pictures) - 1)]


WHOLE = [*((with_stretches, name) for name in ENCODINGS), (sound, "coarse"), (corner, "h264")]
SHORT = [(with_repeats, "av1"), (far, "h264"), (all_dark, "coarse"), *((all_frozen, name) for name in ENCODINGS)]
SPARSE = [(left, "coarse"), (right, "coarse")]


def _busiest(clip, frames):
    speeds = ~track_of(clip.state).is_idle
    frames = min(frames, len(speeds))
    first = int(np.convolve(speeds, np.ones(frames), "valid").argmax())
    return range(first, first + frames)


def cases_of(clip, work, seed):
    pictures = cache(clip.pictures)
    whole = range(len(clip.state))
    yield Case(clip, "published", clip.video, whole, [])
    for plant, encoding in WHOLE + SHORT + ([] if clip.record.startswith("droid") else SPARSE):
        frames = 3 * SHORT_CLIP if plant is with_repeats else SHORT_CLIP
        rows = whole if (plant, encoding) in WHOLE else _busiest(clip, frames)
        rows = whole[:: len(whole) // SHORT_CLIP] if (plant, encoding) in SPARSE else rows
        name = f"{clip.name} {plant.__name__} {encoding} {seed}"
        video, note = work / f"{name}.mp4", work / f"{name}.json"
        if not note.exists():
            random = np.random.default_rng(zlib.crc32(name.encode()))
            changed, planted = plant(clip, [pictures()[row] for row in rows], random)
            encode(changed, video, clip.fps, ENCODINGS[encoding])
            note.write_text(json.dumps(planted))
        yield Case(clip, plant.__name__, video, rows, json.loads(note.read_text()))
