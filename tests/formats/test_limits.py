"""Input just past each limit is refused, by a process with little memory and time."""

import io
import json
import os
import resource
import subprocess
import sys
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image

import bags
from episeal.model import limits
from field_files import FIELD
from project import CHECKOUT
from raw_files import write_aloha
from recordings import write_recording
from rlds_files import checked, write_rlds

MEMORY, SECONDS = 2**30, 30
RAW = {"sources": [{"path": "a.hdf5", "fps": 10, "task": "sort"}]}
PACK = {"kind": "fields", "sources": ["a.tar"], "field": FIELD}
ONE_DATASET = "datasets: [{name: set, sources: a, %s}]"
BUILD = """
from pathlib import Path
from episeal.locations import DEFAULT_RECIPE
from episeal.model.findings import UserError
from episeal.recipe.loading import read_recipe
import yaml
from project import Project
try:
    read_recipe(DEFAULT_RECIPE)
    Project(Path.cwd()).build(**yaml.safe_load(DEFAULT_RECIPE.read_text())["datasets"][0])
except UserError as error:
    print(error)
"""


def metadata_bytes(past):
    os.truncate(write_recording("raw/a", cameras=()) / "meta/info.json", past)
    return {}, "larger than"


def json_depth(past):
    (write_recording("raw/a", cameras=()) / "meta/info.json").write_text("[" * past + "]" * past)
    return {}, "levels deep"


def recipe_bytes(past):
    return "#" * past, "bytes. List sources by globs"


def sheet_bytes(past):
    write_recording("raw/a", cameras=())
    with Path("review.csv").open("w") as sheet:
        sheet.truncate(past)
    return {"review": "review.csv"}, "Remove its other columns"


def recipe_values(past):
    levels = [f"k{level}: &k{level} [{f'*k{level - 1},' * 10}]" for level in range(1, len(str(past)) + 6)]
    return "\n".join(["k0: &k0 x", *levels]), "its aliases expand"


def folder_depth(past):
    Path(write_recording("raw/a", cameras=()), *"x" * past).mkdir(parents=True)
    return {}, "levels of folders"


def with_array(name, **form):
    with h5py.File(write_aloha(Path("a.hdf5")), "r+") as file:
        file.create_dataset(name, **form)


def episode_bytes(past):
    with_array("x", shape=(9, past // 9 + 1), dtype="i1", chunks=(1, 2**20))
    return RAW, "the episode's arrays take"


def chunk_bytes(past):
    Path("a.zarr/data/action").mkdir(parents=True)
    array = {"zarr_format": 2, "dtype": "|i1", "order": "C", "compressor": None, "filters": None, "fill_value": 0}
    Path("a.zarr/data/action/.zarray").write_text(json.dumps(array | {"shape": [9, 2], "chunks": [past, 2]}))
    for group in ("a.zarr", "a.zarr/data"):
        Path(group, ".zgroup").write_text('{"zarr_format": 2}')
    return {"sources": [{"path": "a.zarr", "fps": 10, "task": "sort", "episode_groups": "data"}]}, "a chunk of"


def picture_pixels(past):
    Image.new("1", (8192, past // 8192 + 1)).save(content := io.BytesIO(), "PNG")
    with_array("observations/images/huge", data=np.tile(np.frombuffer(content.getvalue(), np.uint8), (9, 1)))
    return RAW, "pixels"


def field_voxels(past):
    Path("a").mkdir()
    with h5py.File("a/field.h5", "w") as file:
        file.create_dataset("rss_dbm", (1, 1, 2**15, past // 2**15 + 1), "f4", chunks=(1, 1, 64, 64))
        file.update({"timestamps_s": [0.0], "heights_m": [0.0]})
    return PACK | {"sources": ["a"]}, "voxels"


def header(name, **keys):
    member = tarfile.TarInfo(name)
    for key, value in keys.items():
        setattr(member, key, value)
    return member.tobuf()


def archive_members(past):
    Path("a.tar").write_bytes(header("d", type=tarfile.DIRTYPE) * past + bytes(1024))
    return PACK, "members"


def member_name(past):
    Path("a.tar").write_bytes(header("x" * past) + bytes(1024))
    return PACK, "too long"


def archive_expansion(past):
    Path("a.tar").write_bytes(header("x", size=limits.GIB + past * 2048) + bytes(1536))
    return PACK, "times its size"


def formula_length(past):
    return ONE_DATASET % f"derive: {{x: {'a' * past}}}", "characters"


def formula_depth(past):
    return ONE_DATASET % f"derive: {{x: {'abs(' * past}a{')' * past}}}", "nested"


def formula_channels(past):
    write_recording("raw/a", cameras=())
    return {"derive": {"x": f"pad(action, {past})"}}, "only adds channels"


def function_bytes(past):
    Path("a.py").write_text("#" * past)
    return ONE_DATASET % "transform: 'a.py:f'", "Keep data out of it"


def urdf_bytes(past):
    Path("a.urdf").write_text(" " * past)
    return ONE_DATASET % """derive: {pose: 'forward(action, "a.urdf", "tool0")'}""", "only its links and joints"


BAG = {"sources": bags.source(fps=1000, max_age=".inf")}


def bag_chunk_bytes(past):
    content = bags.write_bag("raw/a.mcap", bags.joints([0, 10])).read_bytes()
    size = content.index(b"\4\0\0\0zstd") - 12  # a chunk's uncompressed size, and then its checksum
    Path("raw/a.mcap").write_bytes(content[:size] + past.to_bytes(8, "little") + content[size + 8 :])
    return BAG, "a record claims"


def definition_bytes(past):
    Path("A.msg").write_text("#" * past)
    return "datasets: [{name: set, sources: {path: a, message_types: A.msg}}]", "A.msg has over"


def aligned_rows(past):
    bags.write_bag("raw/a.mcap", bags.joints([0, past]))
    return BAG, "rows"


RLDS = {"sources": [{"path": "raw", "fps": 5}]}


def rlds_record_bytes(past):
    write_rlds(Path("raw"))
    with min(Path("raw").glob("*.tfrecord*")).open("wb") as shard:
        shard.write(checked(past.to_bytes(8, "little")))
        shard.truncate(past + 16)
    return RLDS, "protobuf allows"


def rlds_episodes(past):
    write_rlds(Path("raw"), info={"splits": [{"name": "train", "shardLengths": [str(past)]}]})
    return RLDS, "states more than"


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))


@pytest.mark.integration
@pytest.mark.parametrize("name", [name for name, limit in vars(limits).items() if isinstance(limit, limits.Limit)])
def test_input_past_a_limit_is_refused_cheaply(project, name):
    recipe, cause = globals()[name.lower()](getattr(limits, name).value + 1)
    project.recipe(**recipe if isinstance(recipe, dict) else {})
    if isinstance(recipe, str):
        Path("config/config.yaml").write_text(recipe)
    environment = os.environ | {"PYTHONPATH": str(CHECKOUT / "tests")}
    done = subprocess.run(
        [sys.executable, "-c", BUILD], env=environment, preexec_fn=cap, capture_output=True, text=True
    )
    assert (done.returncode, cause in done.stdout) == (0, True), done.stdout + done.stderr
