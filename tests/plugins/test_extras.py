"""Without an optional library, only the work that needs it stops."""

import os
import sys

import hdf5plugin
import pytest

from episeal.model.findings import UserError
from raw_files import write_aloha
from recordings import write_recording

# A process of its own, as HDF5 cannot forget a filter.
WITHOUT_EXTRAS = """
import sys
from importlib import metadata
from episeal.model.project import extras

sys.modules |= dict.fromkeys(extras())
version = metadata.version
metadata.version = lambda name: version("absent" if name in extras() else name)
"""
SOURCE = {"path": "raw/*", "fps": 10, "task": "fold"}


@pytest.fixture
def without_extras(tmp_path_factory):
    """The environment of such a process."""
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(WITHOUT_EXTRAS)
    return os.environ | {"PYTHONPATH": str(folder)}


@pytest.mark.integration
def test_an_ordinary_hdf5_file_gives_the_same_release_without_extras(project, without_extras):
    write_aloha("raw/a.hdf5", size=(32, 32), compression="gzip")
    project.recipe(sources=[SOURCE])
    project.run(env=without_extras)
    assert project.release.root.name == project.clean_release()


@pytest.mark.integration
def test_a_file_that_needs_an_extra_is_neither_skipped_nor_rejected(project, without_extras):
    write_aloha("raw/a.hdf5", size=(32, 32))
    write_aloha("raw/b.hdf5", size=(32, 32), compression=hdf5plugin.Zstd())
    project.recipe(sources=[SOURCE], on_error="skip")
    assert "`episeal[hdf5plugin]`" in project.run(env=without_extras, succeeds=False)
    assert project.build().info["total_episodes"] == 2


def test_an_export_names_its_extra(project, monkeypatch):
    write_recording("raw/a", cameras=())
    monkeypatch.setitem(sys.modules, "tsfile", None)
    monkeypatch.delitem(sys.modules, "episeal.exports.tsfile_table", raising=False)
    with pytest.raises(UserError, match=r"The export `tsfile` needs an extra.*`episeal\[tsfile\]`"):
        project.build(exports="tsfile")
    assert project.release.info["total_episodes"]
