"""`rotation` and `relative`: rotations in each of their forms, and one pose seen from another."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from episeal.statistics.angles import Angle
from episeal.transforms.formulas.values import Channel, Floats, FormulaError, Operand, Value, as_value

if TYPE_CHECKING:
    from scipy.spatial.transform import Rotation

# SciPy would normalise anything. Further off than this, the channels are not what the recipe says they are.
MOST_ERROR = 0.05
CHANNELS = {
    "quat_xyzw": ["qx", "qy", "qz", "qw"],
    "quat_wxyz": ["qw", "qx", "qy", "qz"],
    "rotvec": ["rx", "ry", "rz"],
    "matrix": [f"r{row}{column}" for row in range(3) for column in range(3)],
    "6d_rows": [f"r{row}{column}" for row in range(2) for column in range(3)],
    "6d_columns": [f"r{row}{column}" for column in range(2) for row in range(3)],
}


def _channels(form: str) -> list[Channel]:
    names = CHANNELS.get(form) or [f"euler_{position}_{axis}" for position, axis in enumerate(form[-3:])]
    return [Channel(name, is_changed=True) for name in names]


def _axes(form: str) -> str:
    """SciPy writes intrinsic axes in capitals."""
    return form[-3:].upper() if "intrinsic" in form else form[-3:]


def _require(holds: Any, otherwise: str) -> None:
    if not holds.all():
        raise FormulaError(otherwise, row=int(np.argmin(holds)))


def _matrices(values: Floats, form: str) -> Floats:
    vectors = values.reshape(len(values), values.shape[1] // 3, 3)
    products = vectors @ vectors.transpose(0, 2, 1)
    is_orthonormal = np.abs(products - np.eye(vectors.shape[1])).max(axis=(1, 2)) <= 2 * MOST_ERROR
    _require(is_orthonormal, f'is not a rotation in the form "{form}": its vectors are not orthonormal')
    if form == "matrix":
        _require(np.linalg.det(vectors) > 0, "is a reflection, not a rotation")
        return vectors
    first = vectors[:, 0] / np.linalg.norm(vectors[:, 0], axis=1, keepdims=True)
    second = vectors[:, 1] - (first * vectors[:, 1]).sum(axis=1, keepdims=True) * first
    second /= np.linalg.norm(second, axis=1, keepdims=True)
    return np.stack([first, second, np.cross(first, second)], axis=1 if form == "6d_rows" else 2)


def _read(value: Value, form: str) -> "Rotation":
    from scipy.spatial.transform import Rotation  # it takes a third of a second, which most recipes can save

    width = len(_channels(form))
    if value.shape != [width] and (form, value.shape) != ("matrix", [3, 3]):
        raise FormulaError(f'the form "{form}" has {width} channels, and it is given {value.shape}')
    values = value.floats.reshape(len(value.array), width).copy()  # SciPy refuses Arrow's read-only arrays
    _require(np.isfinite(values).all(axis=1), "is not finite")
    if form.startswith("quat"):
        _require(np.abs(np.linalg.norm(values, axis=1) - 1) <= MOST_ERROR, "is not a quaternion of length 1")
        return Rotation.from_quat(values, scalar_first=form == "quat_wxyz")
    if form.startswith("euler"):
        return Rotation.from_euler(_axes(form), values)
    return Rotation.from_rotvec(values) if form == "rotvec" else Rotation.from_matrix(_matrices(values, form))


def _following_euler(angles: Floats, axes: str) -> Floats:
    """Each rotation has two sets of Euler angles. SciPy changes between them where the middle angle turns back."""
    others = angles * [1, -1, 1] + [math.pi, 0 if axes[0] == axes[2] else math.pi, math.pi]
    stays, changes = (np.cos(following[1:] - angles[:-1]).sum(axis=1) for following in (angles, others))
    is_other = np.zeros(len(angles), bool)
    is_other[1:] = np.cumsum(changes > stays) % 2
    return np.unwrap(np.where(is_other[:, None], others, angles), axis=0)


def _written(rotations: "Rotation", form: str) -> Floats:
    """Most forms can write a rotation in several ways, and a policy should see no jump between them."""
    values: Floats
    if form.startswith("quat"):
        values = Angle(first=0, width=4, turn=None).following(rotations.as_quat(scalar_first=form == "quat_wxyz"))
    elif form.startswith("euler"):
        values = _following_euler(rotations.as_euler(_axes(form), suppress_warnings=True), form[-3:])
    elif form == "rotvec":
        values = Angle(first=0, width=3, turn=2 * math.pi).following(rotations.as_rotvec())
    else:
        matrices = rotations.as_matrix().transpose(0, 2, 1) if form == "6d_columns" else rotations.as_matrix()
        values = matrices.reshape(len(matrices), 9)[:, : len(CHANNELS[form])]
    return values


def rotation(operand: Operand, old_form: str, new_form: str) -> Value:
    return Value(_written(_read(as_value(operand), old_form), new_form), _channels(new_form))


def relative(pose: Operand, origin: Operand, form: str) -> Value:
    """Return inv(origin) * pose. Each is x, y and z, and then a rotation in that form."""
    pose, origin, width = as_value(pose), as_value(origin), 3 + len(_channels(form))
    if pose.shape != [width] or origin.shape != [width]:
        raise FormulaError(
            f'a pose is x, y, z and a rotation: {width} channels for "{form}", not {pose.shape} and {origin.shape}'
        )
    poses, origins = np.broadcast_arrays(pose.floats, origin.floats)
    back = _read(Value.unnamed(origins[:, 3:]), form).inv()
    position = back.apply(poses[:, :3] - origins[:, :3])
    turned = _written(back * _read(Value.unnamed(poses[:, 3:]), form), form)
    channels = [Channel(channel.name, is_changed=True) for channel in pose.channels]
    return Value(np.concatenate([position, turned], axis=1), channels)
