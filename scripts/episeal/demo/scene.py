"""A two-link arm over a table, seen from the side and from its wrist."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

FPS = 15
JOINTS = ["shoulder", "elbow", "gripper"]
CAMERAS = {"side": (192, 256), "wrist": (128, 128)}
COLOURS = {"red": "#d1493f", "blue": "#3572b0", "green": "#3f9b5b"}
WIDTH, HEIGHT, TABLE, LINK, BLOCK, FINGER = 512, 384, 310, 175, 17, 46
SHOULDER = np.array([90.0, 250.0])

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Take:
    """One episode: for each frame, the joints and where the block is."""

    colour: str
    bowl: float
    joints: Numbers
    block: Numbers

    @property
    def task(self) -> str:
        return f"put the {self.colour} block in the bowl"

    @property
    def state(self) -> NDArray[np.float32]:
        return self.joints.astype(np.float32)

    @property
    def action(self) -> NDArray[np.float32]:
        return np.vstack([self.state[1:], self.state[-1:]])

    def pictures(self, camera: str) -> Iterator[NDArray[np.uint8]]:
        height, width = CAMERAS[camera]
        for joints, block in zip(self.joints, self.block, strict=True):
            image, (x, y) = self._draw(joints, block)
            box = (x - 80, y - 30, x + 80, y + 130) if camera == "wrist" else (0, 0, WIDTH, HEIGHT)
            yield np.asarray(image.crop(box).resize((width, height), Image.Resampling.BILINEAR))

    def _draw(self, joints: Numbers, block: Numbers) -> tuple[Image.Image, Numbers]:
        image = Image.new("RGB", (WIDTH, HEIGHT), "#e9edf1")
        pen = ImageDraw.Draw(image)
        for line in range(0, WIDTH, 64):
            pen.line([line, 0, line, TABLE], "#d5dbe2", 2)
            pen.line([0, line, WIDTH, line], "#d5dbe2", 2)
        pen.rectangle([0, TABLE, WIDTH, HEIGHT], "#c49a6c")
        pen.rounded_rectangle([*(block - BLOCK), *(block + BLOCK)], 4, COLOURS[self.colour])
        pen.chord([self.bowl - 48, TABLE - 56, self.bowl + 48, TABLE + 4], 0, 180, "#f2c14e", "#b58a1f", 3)
        pen.rectangle([SHOULDER[0] - 24, SHOULDER[1], SHOULDER[0] + 24, TABLE], "#39424e")
        elbow = SHOULDER + LINK * np.array([np.cos(joints[0]), np.sin(joints[0])])
        wrist = elbow + LINK * np.array([np.cos(joints[:2].sum()), np.sin(joints[:2].sum())])
        pen.line([*SHOULDER, *elbow, *wrist], "#f08a3c", 20)
        for x, y in (SHOULDER, elbow, wrist):
            pen.circle((x, y), 14, "#39424e")
        (x, y), gap = wrist, BLOCK + 4 + 14 * (1 - joints[2])
        pen.line([x - gap, y + FINGER + 8, x - gap, y + 14, x + gap, y + 14, x + gap, y + FINGER + 8], "#39424e", 7)
        return image, wrist


def perform(random: np.random.Generator, colour: str) -> Take:
    start, bowl, frames = random.uniform(200, 270), random.uniform(350, 400), int(random.integers(40, 65))
    low, high = TABLE - BLOCK - FINGER, random.uniform(120, 160)
    # Wrist x, wrist y and closedness at each stage of the move.
    stages = np.array(
        [(random.uniform(220, 330), 110, 0), (start, high, 0), (start, low, 0), (start, low, 1), (start, high, 1),
         (bowl, high, 1), (bowl, low - 12, 1), (bowl, low - 12, 0), (bowl, high, 0)]
    )  # fmt: skip
    progress = np.linspace(0, len(stages) - 1, frames)
    eased = progress - np.sin(2 * np.pi * progress) / (2 * np.pi)
    x, y, closed = (np.interp(eased, np.arange(len(stages)), column) for column in stages.T)
    reach = np.stack([x, y], axis=1) - SHOULDER
    elbow = 2 * np.arccos(np.linalg.norm(reach, axis=1) / (2 * LINK))
    shoulder = np.arctan2(reach[:, 1], reach[:, 0]) - elbow / 2
    carried = np.clip(eased, 3, 6)
    block = np.stack([np.interp(carried, np.arange(len(stages)), column) for column in stages.T[:2]], axis=1)
    return Take(colour, bowl, np.stack([shoulder, elbow, closed], axis=1), block + np.array([0, FINGER]))
