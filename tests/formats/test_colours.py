"""Recorders that are known to swap red and blue."""

import base64
import re
from pathlib import Path

import numpy as np
import pytest

from episeal.cli.starter_recipe import start_project
from episeal.video.images import read_picture
from raw_files import actions, film, write_aloha, write_hdf5
from recordings import TOP, png, read_items
from remedies import LINE, paste, refusal
from rlds_files import image, write_rlds

SOURCE = {"path": "raw/*", "fps": 10, "task": "fold"}


def is_orange(picture):
    red, _, blue = picture.mean(axis=(0, 1))
    return red > blue + 30


def orange_readings(project):
    (report,) = project.root.glob("results/*/report.html")
    shown = re.findall(r'base64,([^"]+)" alt="(rgb|bgr)"', report.read_text())
    return {order for picture, order in shown if is_orange(read_picture(base64.b64decode(picture)))}


@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_alohas_jpeg_stops_until_its_order_is_stated(project, order):
    write_aloha("raw/a.hdf5", jpeg=True, swapped=order == "bgr")
    write_aloha("raw/b.hdf5", 1, jpeg=True, swapped=order == "bgr")

    refused = refusal(project, sources=[SOURCE | {"rename": {TOP: "observation.images.high"}}], on_error="skip")

    assert orange_readings(project) == {order}
    line = next(line for line in LINE.finditer(refused) if f": {order}" in line[1])
    release = paste(project, f"source's {line[0]}", "channel_order")
    assert is_orange(read_items(release.root)[0]["observation.images.high"])


@pytest.mark.parametrize(("mark", "attributes"), [("joint_action/vector", {}), ("puppet/joints", {"compress": True})])
def test_other_recorders_that_swap(project, mark, attributes):
    files = np.array([png(picture[..., ::-1], "JPEG") for picture in film(1, 0, 4)])
    write_hdf5("raw/a.h5", {"action": actions(0, 4), mark: actions(1, 4), "top": files}, {"/": attributes})
    assert "channel_order" in refusal(project, sources=[SOURCE])
    assert orange_readings(project) == {"bgr"}
    assert project.build(sources=[SOURCE], drop_features=[TOP]).info["total_frames"] == 4


def test_rlds_datasets_that_were_published_in_bgr(project):
    files = [png(picture[..., ::-1]) for picture in film(1, 0, 3)]
    steps = {"observation/image": (image("uint8", 64, 64, 3), files)}
    write_rlds("raw/mutex/0.1.0", {"train": [1]}, lambda _: steps, {"name": "utaustin_mutex"})
    for shard in Path("raw/mutex/0.1.0").glob("*tfrecord*"):
        shard.rename(shard.with_name("utaustin_mutex-" + shard.name.partition("-")[2]))
    assert "channel_order" in refusal(project, sources=[{"path": "raw/mutex/0.1.0", "fps": 5}])
    assert orange_readings(project) == {"bgr"}


def test_init_asks_for_the_order(project):
    write_aloha("raw/a.hdf5", jpeg=True)
    assert "Fill in fps, task, channel_order" in start_project(Path("new"), [Path("raw")])
