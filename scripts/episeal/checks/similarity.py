"""Compares each episode's motion with the whole dataset, to find motionless episodes and near-duplicates."""

import io
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image

from episeal.model.codes import Code
from episeal.model.columns import to_numpy
from episeal.model.findings import Findings
from episeal.statistics.angles import find_angles
from episeal.statistics.motion import FEWEST_FRAMES, NOISE, Signals

OUTLINE_ROWS = 32
ROWS_AT_A_TIME = 512  # so that their copies stay in the processor's cache
STILL_SHARE, JITTER_SHARE = 0.03, 0.01
NEAR = 0.05  # RMS distance, in deviations of a channel within an episode
LEAST_SCALE = 0.02  # of the channels' mean deviation, so that a channel of noise does not decide
SKETCH_WIDTH, NEIGHBOURS = 12, 8
GLANCE_SIDE, GLANCE_LEVELS = 8, 10

Glance = NDArray[np.uint8]
"""An episode's first and last image of each camera, shrunk to a few pixels."""


def glance_at(thumbnails: Iterable[bytes]) -> Glance:
    images = (Image.open(io.BytesIO(jpeg), formats=["JPEG"]) for jpeg in thumbnails)
    return np.array([image.resize((GLANCE_SIDE,) * 2, Image.Resampling.BOX) for image in images], np.uint8).ravel()


def _without_jumps(values: NDArray[Any], lengths: NDArray[np.intp]) -> NDArray[np.float64]:
    """Unwrap each episode from its highest row, as two like episodes may start on different sides of a wrap."""
    result = values.astype(np.float64)
    for episode in np.split(result, lengths.cumsum()[:-1]):
        for angle in find_angles(episode):
            rows = episode[:, angle.channels]
            highest = rows[:, np.abs(rows).sum(axis=0).argmax()].argmax()
            for half in (rows[highest:], rows[highest::-1]):
                half[:] = angle.following(half)
    return result


def outlines_of(rows: pa.Table, lengths: NDArray[np.intp], signals: Signals) -> NDArray[np.void]:
    """Summarise consecutive episodes: the action `path` in 32 rows, its `variance`, each `range` and top `step`."""
    assert signals.moving
    starts = lengths.cumsum() - lengths
    firsts = np.flatnonzero(np.diff(starts // ROWS_AT_A_TIME, prepend=-1))
    outlines = []
    for first, some in zip(firsts, np.split(lengths, firsts[1:]), strict=True):
        block = rows.slice(starts[first], some.sum())
        moving = _without_jumps(to_numpy(block[signals.moving]), some)
        actions = _without_jumps(to_numpy(block[signals.action or signals.moving]), some)
        outlines.append(_outlines(moving, actions, some))
    return np.concatenate(outlines)


def _outlines(moving: NDArray[np.float64], actions: NDArray[np.float64], lengths: NDArray[np.intp]) -> NDArray[np.void]:
    form = [
        ("frames", "i8"),
        ("path", "f4", (OUTLINE_ROWS, actions.shape[1])),
        ("variance", "f8", actions.shape[1:]),
        *((key, "f4", moving.shape[1:]) for key in ("range", "step")),
    ]
    outlines, starts = np.zeros(len(lengths), form), lengths.cumsum() - lengths
    places = starts[:, None] + np.linspace(0, 1, OUTLINE_ROWS) * (lengths[:, None] - 1)
    before, after = actions[np.floor(places).astype(int)], actions[np.ceil(places).astype(int)]
    moving[starts] = moving[starts + (lengths > 1)]  # some recorders start with a stale row
    steps = np.abs(np.diff(moving, axis=0, prepend=moving[:1]))
    steps[starts] = 0
    with np.errstate(all="ignore"):
        outlines["frames"] = lengths
        outlines["path"] = before + (places % 1)[..., None] * (after - before)
        outlines["variance"] = outlines["path"].var(axis=1, dtype=np.float64)
        outlines["range"] = np.maximum.reduceat(moving, starts) - np.minimum.reduceat(moving, starts)
        outlines["step"] = np.maximum.reduceat(steps, starts)
    return outlines


class Similarity(NamedTuple):
    """The motionless episodes and the near-duplicates, by position among the episodes.

    `originals` maps each near-duplicate to the earliest episode that it resembles.
    """

    still: list[int]
    originals: dict[int, int]

    def report(
        self,
        numbers: Sequence[int],
        split_of: Callable[[int], str | None],
        name_of: Callable[[int], str],
        findings: Findings,
    ) -> None:
        """Add the findings. `numbers` maps positions to episode numbers, which both functions take."""
        for number in map(numbers.__getitem__, self.still):
            findings.add(Code.NO_MOTION, "no channel moves", episode=number)
        for copy, original in ((numbers[a], numbers[b]) for a, b in self.originals.items()):
            if split_of(copy) != split_of(original):
                other = f"{name_of(original)} in `{split_of(original)}`"
                message = f"it is in `{split_of(copy)}`, and is a near-duplicate of {other}"
                findings.add(Code.SPLIT_LEAK, message, episode=copy)


def compare_episodes(blocks: list[NDArray[np.void]], glance_of: Callable[[int], Glance]) -> Similarity:
    """Find motionless episodes and near-duplicates.

    `blocks` are outlines, which may be memory-mapped. `glance_of` is called in ascending order.
    """
    if not blocks:
        return Similarity([], {})
    frames, ranges, steps = (np.concatenate([block[key] for block in blocks]) for key in ("frames", "range", "step"))
    usual = np.quantile(np.nan_to_num(ranges), 0.75, axis=0)
    is_jitter = (ranges <= 2 * steps) & (ranges <= JITTER_SHARE * usual.max())
    is_still = (is_jitter | (ranges <= np.maximum(STILL_SHARE * usual, NOISE))).all(axis=1)
    is_judged = frames >= FEWEST_FRAMES
    candidates = _with_like_actions(blocks, is_judged & ~is_still)
    glances = {one: glance_of(one) for one in sorted({*candidates, *itertools.chain(*candidates.values())})}
    originals: dict[int, int] = {}
    for copy, others in candidates.items():
        # A replay in another scene has the same actions, and is no duplicate.
        alike = (
            one for one in others if np.abs(glances[one].astype(int) - glances[copy]).max(initial=0) <= GLANCE_LEVELS
        )
        if (original := next(alike, None)) is not None:
            originals[copy] = originals.get(original, original)
    return Similarity(np.flatnonzero(is_still & is_judged).tolist(), originals)


def _with_like_actions(blocks: list[NDArray[np.void]], is_wanted: NDArray[np.bool_]) -> dict[int, list[int]]:
    """Map each episode to some earlier ones with nearly the same actions.

    Short random projections find the candidates, and their whole paths then decide.
    """
    with np.errstate(all="ignore"):
        scales = np.sqrt(sum(block["variance"].sum(axis=0) for block in blocks) / len(is_wanted))
    if is_wanted.sum() < 2 or not (np.isfinite(scales).all() and scales.any()):
        return {}
    scales = np.maximum(scales, LEAST_SCALE * scales.mean()) * np.sqrt(OUTLINE_ROWS * len(scales))
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (OUTLINE_ROWS, len(scales), SKETCH_WIDTH))
    projection = signs / scales[:, None] / np.sqrt(SKETCH_WIDTH)
    sketches = np.concatenate([np.einsum("nrc,rck->nk", block["path"], projection) for block in blocks])
    starts = np.cumsum([0, *map(len, blocks)])

    def path(position: int) -> Any:
        block = int(np.searchsorted(starts, position, side="right")) - 1
        return blocks[block]["path"][position - starts[block]] / scales

    candidates = _neighbours(sketches, np.flatnonzero(is_wanted))
    near = {
        copy: [one for one in others if np.linalg.norm(path(one) - path(copy)) <= NEAR]
        for copy, others in candidates.items()
    }
    return {copy: others for copy, others in near.items() if others}


def _neighbours(sketches: NDArray[np.float64], positions: NDArray[np.intp]) -> dict[int, list[int]]:
    from scipy.spatial import KDTree  # only the step that compares episodes pays for this import

    # A tree cannot divide equal points, so each is entered once.
    distinct, which = np.unique(sketches[positions], axis=0, return_inverse=True)
    members: list[list[int]] = [[] for _ in range(len(distinct) + 1)]  # the last stands for "none found"
    for position, point in zip(positions.tolist(), which.tolist(), strict=True):
        members[point].append(position)
    nearest = KDTree(distinct).query(distinct, NEIGHBOURS, distance_upper_bound=2 * NEAR)[1].tolist()
    found = {}
    for position, point in zip(positions.tolist(), which.tolist(), strict=True):
        if earlier := sorted(one for other in nearest[point] for one in members[other][:NEIGHBOURS] if one < position):
            found[position] = earlier[:NEIGHBOURS]
    return found
