"""The files, modules and libraries that the user's function loads are in the cache keys."""

import contextlib
import json
import sqlite3
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from episeal.model.findings import UserError
from episeal.planning import libraries
from episeal.recipe.loading import read_datasets
from episeal.recipe.mistakes import RecipeError
from project import Project, lines_of
from recordings import read_episodes, write_recording

pytestmark = pytest.mark.integration


def write_gain(gain):
    Path("rig").mkdir(exist_ok=True)
    Path("rig/gain.txt").write_text(f"{gain}\n")
    Path("rig/gain.csv").write_text(f"gain\n{gain}\n")
    Path("rig/rig_gain.py").write_text(f"GAIN = {gain}\n")
    np.save("rig/gain.npy", gain)
    with h5py.File("rig/gain.h5", "w") as file:
        file["gain"] = gain


def write_function(imports, gain):
    body = f"return {{'gain': np.full(len(episode['action']), float({gain}))}}"
    Path("rig.py").write_text(f"import numpy as np\n{imports}\nNAME = 'gain'\n\n\ndef fix(episode):\n    {body}\n")


def gain_of(release):
    return read_episodes(release.root, "gain")[0].item(0)


@pytest.fixture(autouse=True)
def _recording(project, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(project.root / "rig")])
    write_recording("raw/a", cameras=(), lengths=[4, 5])
    write_gain(2)


@pytest.mark.parametrize(
    ("imports", "gain", "file"),
    [
        ("", "np.load(f'rig/{NAME}.npy')", "gain.npy"),
        ("import yaml", "yaml.safe_load(open(f'rig/{NAME}.txt'))", "gain.txt"),
        ("import pandas\nGAIN = pandas.read_csv('rig/gain.csv').gain[0]", "GAIN", "gain.csv"),
        ("import h5py", "h5py.File(f'rig/{NAME}.h5')['gain'][()]", "gain.h5"),
        ("import pyarrow.csv", "pyarrow.csv.read_csv('rig/gain.csv')[0][0].as_py()", "gain.csv"),
        ("import os, pyarrow", "pyarrow.OSFile(os.path.join('rig', NAME + '.txt')).read()", "gain.txt"),
        ("from rig_gain import GAIN", "GAIN", "rig_gain.py"),
        ("import glob", "open(glob.glob('rig/*.txt')[0]).read()", ""),
    ],
)
def test_a_loaded_file_must_be_listed_and_is_then_followed(project, imports, gain, file):
    write_function(imports, gain)
    with pytest.raises(UserError, match="uses rig") as refusal:
        project.build(transform="rig.py:fix", on_error="skip")
    line = lines_of(refusal.value)
    assert (line["transform"]["files"], project.conversions()) == ([str(Path("rig", file))], {})

    assert gain_of(project.build(**line)) == 2
    assert project.stale() == {}
    write_gain(30)
    assert gain_of(project.build()) == 30


def test_a_second_function_cannot_use_the_module_that_the_first_has_listed(project):
    write_function("from rig_gain import GAIN", "GAIN")
    listed = {"function": "rig.py:fix", "files": ["rig/rig_gain.py"]}
    with pytest.raises(UserError, match=r"uses rig/rig_gain\.py"):
        project.build(sources=[{"path": "raw/a", "transform": listed}], transform="rig.py:fix")


def test_a_file_that_it_only_writes_need_not_be_listed(project):
    write_function("with open('calls.log', 'a') as log:\n    log.write('loaded')", "1")
    assert gain_of(project.build(transform="rig.py:fix")) == 1


def test_datasets_share_no_parts_across_a_change_and_no_path_is_published(project):
    write_function("from rig_gain import GAIN", "GAIN")
    first = project.build(transform={"function": "rig.py:fix", "files": [str(project.root / "rig/rig_gain.py")]})
    published = b"".join(path.read_bytes() for path in first.root.rglob("*") if path.is_file())
    assert (b"rig_gain.py" in published, b"GAIN = 2" in published) == (False, False)
    project.dataset["transform"]["files"] = ["rig/rig_gain.py"]
    assert project.clean_release() == first.root.name

    kept = project.results / f"recipes/{first.root.name}/recipe.yaml"
    assert read_datasets(kept)[0].transform.checksum == project.recipe().transform.checksum
    write_gain(30)
    with pytest.raises(RecipeError, match="no longer have this `checksum`"):
        read_datasets(kept)
    assert gain_of(Project(project.root, "other").build(transform=project.dataset["transform"])) == 30


def test_a_file_that_changes_after_planning_stops_the_build(project):
    write_function("", "np.load('rig/gain.npy')")
    with pytest.raises(UserError, match="changed during the build"):
        project.build(transform={"function": "rig.py:fix", "files": "rig"}, before={"convert": lambda _: write_gain(3)})


def test_the_version_of_an_imported_library_counts(project, monkeypatch):
    write_function("import yaml", "1")
    project.build(transform="rig.py:fix")
    assert "pyyaml" in json.dumps(project.record("a")["libraries"])
    installed = libraries._installed
    monkeypatch.setattr(libraries, "_installed", lambda name: "99" if name == "pyyaml" else installed(name))
    assert project.stale() == {"a": "changed"}


def test_a_database_must_be_listed(project):
    with contextlib.closing(sqlite3.connect("rig/gain.db")) as database:
        database.execute("create table gains (gain)")
    write_function("import sqlite3", "len(sqlite3.connect(f'rig/{NAME}.db').execute('select * from gains').fetchall())")
    with pytest.raises(UserError, match=r"uses rig/gain\.db"):
        project.build(transform="rig.py:fix")


def test_a_listed_module_can_be_imported(project):
    Path("beside_the_rig.py").write_text("GAIN = 7\n")
    write_function("from beside_the_rig import GAIN", "GAIN")
    assert gain_of(project.build(transform={"function": "rig.py:fix", "files": ["beside_the_rig.py"]})) == 7
