"""Converts a painting trajectory to tokens, in float64."""

import math

import numpy as np
from numpy.typing import NDArray

from episeal.recipe.stores import Preprocessing

Numbers = NDArray[np.float64]


def orientations(angles: Numbers, form: str | None) -> Numbers:
    """Converts angles to an orientation of that form.

    `angles` are A, B and C in degrees: rotations about the fixed axes y by B, then z by C, then x by A.
    """
    if form is None:
        return angles[:, :0]
    half_angles = np.radians(angles.T) / 2
    (ca, cb, cc), (sa, sb, sc) = np.cos(half_angles), np.sin(half_angles)
    x, y, z, w = -sc * sb, cc * sb, cb * sc, cc * cb  # the quaternion after the first two turns
    x, y, z, w = ca * x + w * sa, ca * y - sa * z, ca * z + sa * y, ca * w - sa * x
    if form == "orientnorm":  # where the turn takes the x axis
        return np.column_stack([x * x - y * y - z * z + w * w, 2 * (x * y + z * w), 2 * (x * z - y * w)])
    xyzw = np.column_stack([x, y, z, w])
    if form == "orientquat":
        return xyzw
    shortest = np.where(xyzw[:, 3:] < 0, -xyzw, xyzw)
    half = np.arctan2(np.linalg.norm(shortest[:, :3], axis=1), shortest[:, 3])[:, None]
    return np.asarray(2 * shortest[:, :3] / np.sinc(half / np.pi))


def _thinned(stroke: Numbers, distance: float, width: int | None) -> Numbers:
    points, kept = stroke[:, :width].tolist(), [0]
    for row, point in enumerate(points):
        if math.dist(point, points[kept[-1]]) > distance:
            kept.append(row)
    return stroke[kept]


def _tokens(stroke: Numbers, length: int, overlap: int) -> Numbers:
    """Cuts a stroke into tokens. Without overlap, the leftover poses are divided between the stroke's two ends."""
    first = 0 if overlap else len(stroke) % length // 2
    starts = np.arange(first, len(stroke) - length + 1, length - overlap)
    return stroke.take(starts[:, None] + np.arange(length), axis=0).reshape(len(starts), length * stroke.shape[1])


def tokenise(table: Numbers, centre: Numbers, scale: float, settings: Preprocessing) -> tuple[Numbers, Numbers]:
    """Returns tokens and their stroke ids, from rows of X, Y, Z, A, B, C and stroke."""
    poses = np.hstack(
        [(table[:, :3] - centre) / scale, settings.weight_orient * orientations(table[:, 3:6], settings.orientation)]
    )
    ids = table[:, 6]
    if settings.thinning == "count":
        rows = np.round(np.linspace(0, len(poses) - 1, settings.pose_count)).astype(int)
        poses, ids = poses[rows], ids[rows]
    order = np.argsort(ids, kind="stable")
    strokes = np.split(poses[order], np.flatnonzero(np.diff(ids[order])) + 1)
    if settings.thinning != "count":
        strokes = [
            _thinned(stroke, settings.min_distance, 3 if settings.thinning == "position" else None)
            for stroke in strokes
        ]
    tokens = [_tokens(stroke, settings.lambda_points, settings.overlapping) for stroke in strokes]
    counts = [len(found) for found in tokens if len(found)]
    return np.vstack(tokens), np.repeat(np.arange(len(counts), dtype=np.float64), counts)
