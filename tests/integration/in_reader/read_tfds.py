"""Reads RLDS datasets with TensorFlow Datasets. Prints a digest of each key of each episode, by dataset and split."""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from tensorflow_datasets.core.utils import gcs_utils

gcs_utils._is_gcs_disabled = True


def flat(tree, prefix=""):
    for name, value in tree.items():
        yield from flat(value, f"{prefix}{name}/") if isinstance(value, dict) else [(prefix + name, value)]


def summary(values):
    if any(isinstance(one, tf.RaggedTensor) or one.shape != values[0].shape for one in values):
        return None
    if values[0].dtype == tf.string:
        return [one.numpy().decode() for one in values]
    array = np.stack(values)
    return hashlib.sha256(array.astype(np.float64 if array.dtype.kind == "f" else array.dtype).tobytes()).hexdigest()


def exact_jpeg(features):
    """TensorFlow's default decoding is faster and less exact than Pillow's."""
    if isinstance(features, tfds.features.Image) and features.encoding_format == "jpeg":
        return tfds.decode.make_decoder()(lambda file, _: tf.io.decode_jpeg(file, dct_method="INTEGER_ACCURATE"))()
    if isinstance(features, tfds.features.FeaturesDict | tfds.features.Dataset):
        return {name: decoder for name in features.keys() if (decoder := exact_jpeg(features[name]))}  # noqa: SIM118
    return None


def episodes(builder, split):
    order = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    for episode in builder.as_dataset(split=split, decoders=exact_jpeg(builder.info.features), read_config=order):
        steps = [dict(flat(step)) for step in episode["steps"]]
        yield {key: summary([step[key] for step in steps]) for key in steps[0]}


def read(folder):
    """By name, as OpenVLA and Octo do."""
    builder = tfds.builder(folder.parent.name, data_dir=folder.parents[1])
    return builder, {split: list(episodes(builder, split)) for split in builder.info.splits}


export, *samples = map(Path, sys.argv[1:])
builder, found = read(export)
Path(builder.data_dir, "dataset_statistics_0.json").write_text("{}")  # as those loaders do
undecoded = next(iter(builder.as_dataset(split="train", decoders={"steps": tfds.decode.SkipDecoding()})))["steps"]
types = {key: value.dtype.name for key, value in flat(undecoded)}
print(json.dumps({"datasets": [found, *(read(folder)[1] for folder in samples)], "undecoded": types}))
