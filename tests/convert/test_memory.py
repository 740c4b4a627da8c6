"""A job converts up to 2,000 records and seldom collects cycles, so a record's data must go when the record is done."""

import gc

import numpy as np
import pyarrow as pa
import pytest

from edits import arrays, bag, buffers, campaign, episode_files, fields, images, transformed
from rlds_files import write_rlds

HOLDERS = (np.ndarray, pa.Table, pa.Array, pa.ChunkedArray, pa.NativeFile)


def rlds():
    write_rlds("raw/a")
    return {"sources": [{"path": "raw/a", "fps": 10}]}


@pytest.fixture
def uncollected():
    gc.disable()
    yield
    gc.garbage.clear()
    gc.enable()


def collect_and_keep(_plan):
    gc.set_debug(gc.DEBUG_SAVEALL)
    gc.collect()
    gc.set_debug(0)


@pytest.mark.usefixtures("uncollected")
@pytest.mark.parametrize(
    "scene",
    [transformed, images, arrays, bag, episode_files, rlds, campaign, fields, buffers],
    ids=lambda scene: scene.__name__,
)
def test_no_data_of_a_record_waits_for_the_collector(project, scene):
    project.build(before={"convert": lambda _plan: gc.collect(), "gate": collect_and_keep}, **scene())

    data = [held for held in gc.get_referents(*gc.garbage) if isinstance(held, HOLDERS)]
    assert not data, {type(one) for one in gc.garbage if type(one).__module__.startswith("episeal")}
