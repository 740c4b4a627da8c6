"""Small RLDS datasets. They are encoded by hand, so that the reader is not tested against its own writer."""

import json
import struct
from pathlib import Path

import google_crc32c
import numpy as np

CLASSES = "tensorflow_datasets.core.features"


def _varint(number):
    number, content = number % 2**64, b""
    while number > 127:
        number, content = number >> 7, content + bytes([number & 127 | 128])
    return content + bytes([number])


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _feature(values):
    if isinstance(values, list):
        return _field(1, b"".join(_field(1, one.encode() if isinstance(one, str) else one) for one in values))
    if values.dtype.kind == "f":
        return _field(2, _field(1, values.astype("<f4").tobytes()))
    return _field(3, _field(1, b"".join(_varint(int(one)) for one in values.flat)))


def example(lists):
    return _field(1, b"".join(_field(1, _field(1, k.encode()) + _field(2, _feature(v))) for k, v in lists.items()))


def checked(content):
    crc = google_crc32c.value(content)
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def record(payload):
    return checked(struct.pack("<Q", len(payload))) + checked(payload)


def tensor(dtype, *shape, encoding="none"):
    described = {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}, "encoding": encoding}
    return {"pythonClassName": f"{CLASSES}.tensor_feature.Tensor", "tensor": described}


def image(dtype, *shape):
    described = {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}}
    return {"pythonClassName": f"{CLASSES}.image_feature.Image", "image": described}


TEXT = {"pythonClassName": f"{CLASSES}.text_feature.Text", "text": {}}


def _tree(nodes):
    groups = {}
    for key, node in nodes.items():
        first, _, rest = key.partition("/")
        groups.setdefault(first, {})[rest] = node
    features = {name: group[""] if "" in group else _tree(group) for name, group in groups.items()}
    return {"pythonClassName": f"{CLASSES}.features_dict.FeaturesDict", "featuresDict": {"features": features}}


def steps_of(number):
    """Each key with its node of features.json and its values. Episode `number` has three steps."""
    state = np.array([[number, step] for step in range(3)], np.float32)
    return {
        "observation/state": (tensor("float32", 2), state),
        "action": (tensor("float32", 2), state + 0.5),
        "language_instruction": (TEXT, [f"move cube {number}"] * 3),
    }


def write_rlds(root, splits=None, steps=lambda _number: {}, info=None):
    """`splits` has the shards' lengths. `steps` gives further keys of an episode, and None for those to leave out."""
    root, splits, number, nodes = Path(root), splits or {"train": [3]}, 0, {}
    root.mkdir(parents=True, exist_ok=True)
    for split, lengths in splits.items():
        for index, length in enumerate(lengths):
            with (root / f"cubes-{split}.tfrecord-{index:05}-of-{len(lengths):05}").open("wb") as file:
                for _ in range(length):
                    keys = {key: pair for key, pair in (steps_of(number) | steps(number)).items() if pair}
                    file.write(record(example({f"steps/{key}": values for key, (_, values) in keys.items()})))
                    nodes, number = {key: node for key, (node, _) in keys.items()} | nodes, number + 1
    sequence = {"pythonClassName": f"{CLASSES}.dataset_feature.Dataset", "sequence": {"feature": _tree(nodes)}}
    (root / "features.json").write_text(json.dumps(_tree({"steps": sequence})))
    entries = [{"name": split, "shardLengths": list(map(str, lengths))} for split, lengths in splits.items()]
    (root / "dataset_info.json").write_text(json.dumps({"name": "cubes", "splits": entries} | (info or {})))
    return root
