"""The error between two positions or rotations, row by row.

Angles come from chords, as the arc cosine of a dot product cannot resolve errors below 1e-8.
"""

import numpy as np
from numpy.typing import NDArray

WIDTHS = {"quaternion": 4, "rotvec": 3, "matrix": 9, "rot6d": 6}

Rows = NDArray[np.float64]


def errors(kind: str, a: Rows, b: Rows) -> Rows:
    if kind == "position":
        return np.asarray(np.abs(a - b).max(axis=1))
    if kind == "angles":
        return np.asarray(np.abs((a - b + np.pi) % (2 * np.pi) - np.pi).max(axis=1))
    if kind in ("quaternion", "rotvec"):
        a, b = (_unit(side) if kind == "quaternion" else _quaternion_of(side) for side in (a, b))
        # q and -q are the same rotation.
        chord = np.minimum(np.linalg.norm(a - b, axis=1), np.linalg.norm(a + b, axis=1))
        return np.asarray(4 * np.arcsin(np.minimum(chord / 2, 1)))
    if kind == "rot6d":
        a, b = _matrix_of(a), _matrix_of(b)
    return np.asarray(2 * np.arcsin(np.minimum(np.linalg.norm(a - b, axis=1) / np.sqrt(8), 1)))


def _unit(rows: Rows) -> Rows:
    length = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(length == 0, 1, length))


def _quaternion_of(vectors: Rows) -> Rows:
    half = np.linalg.norm(vectors, axis=1, keepdims=True) / 2
    return np.hstack([np.cos(half), np.sin(half) * _unit(vectors)])


def _matrix_of(two_axes: Rows) -> Rows:
    x = _unit(two_axes[:, :3])
    z = _unit(np.asarray(np.cross(x, two_axes[:, 3:]), dtype=np.float64))
    return np.hstack([x, np.cross(z, x), z])
