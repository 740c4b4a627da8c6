"""The manifest and episodes.csv are put together from cached stretches of episodes."""

import json
import os

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from episeal.assemble import data_packing
from episeal.model.episode_row import EpisodeRow
from episeal.planning import keys
from episeal.release.listing import ENTRIES, SHEET_ROWS
from episeal.storage import files
from episeal.storage.python_values import values_of
from recordings import write_recording


@pytest.fixture
def listed(monkeypatch, project):
    """Makes data files of four episodes, and notes the index of each manifest entry that is made."""
    monkeypatch.setattr(data_packing, "DATA_FILE_EPISODES", 4)
    indices, original = [], EpisodeRow.shipped
    monkeypatch.setattr(EpisodeRow, "shipped", lambda *given: indices.append(given[1]) or original(*given))
    for source, name in enumerate("ab"):
        write_recording(f"raw/{name}", source=source, cameras=())
    project.build()
    indices.clear()
    return indices


@pytest.mark.integration
def test_only_new_and_changed_stretches_are_listed_again(project, listed):
    project.build(license="MIT")
    assert listed == []

    write_recording("raw/c", source=2, cameras=())
    project.build()
    assert listed == [8, 9, 10, 11]
    assert "4 episodes added, 0 removed, 0 changed, 0 relabelled" in project.said

    listed.clear()
    release = project.build(sources=[{"path": "raw/*", "per_record": {"b": {"relabel": {3: "pick the cube"}}}}])
    assert listed == [4, 5, 6, 7]
    assert "0 episodes added, 0 removed, 0 changed, 1 relabelled" in project.said
    assert release.root.name == project.clean_release()


@pytest.mark.integration
def test_forcing_the_step_lists_every_episode_again(project, listed):
    project.build(forced=["write_manifests"])
    assert listed == list(range(8))


@pytest.mark.integration
@pytest.mark.parametrize("name", [ENTRIES, SHEET_ROWS])
def test_a_damaged_stretch_is_made_again_even_if_its_size_and_time_are_unchanged(project, listed, name):
    key = json.loads((project.results / "work/state.json").read_text())["cached"][-1]
    sha256 = json.loads((project.results / f"work/cache/{key}.json").read_text())["files"][name]["sha256"]
    path = project.results / f"work/store/{sha256[:2]}/{sha256}"
    before = path.stat()
    path.chmod(0o644)
    path.write_bytes(path.read_bytes().replace(b"cube", b"tube"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    release = project.build(license="MIT")

    assert listed == [4, 5, 6, 7]
    assert release.root.name == project.clean_release()


CLIP = st.fixed_dictionaries({"psnr": st.none() | st.floats(0, 99), "margins": st.lists(st.integers(0, 2**62))})
CLIPS = pa.map_(pa.string(), pa.struct({"psnr": pa.float64(), "margins": pa.list_(pa.int64())}))


@settings(max_examples=40)
@given(st.lists(st.none() | st.dictionaries(st.text("ab"), st.none() | CLIP), max_size=5), st.integers(0, 2))
def test_nested_columns_give_their_python_values_back(cells, first):
    column = pa.chunked_array([pa.array(cells, CLIPS).slice(min(first, len(cells)))] * 2)
    assert values_of(column) == cells[first:] * 2


@pytest.mark.integration
def test_an_edit_flushes_and_hashes_no_linked_file_and_plans_without_identities(project, monkeypatch):
    write_recording("raw/a")
    root = project.build().root
    linked = {path.stat().st_ino for path in (*root.glob("data/*/*"), *root.glob("videos/*/*/*"))}
    touched, sha256_of = set(), files.sha256_of
    with monkeypatch.context() as patch:
        patch.setattr(keys, "record_identity", None)
        assert project.stale() == {}

    def watch(_plan):
        spies.setattr(os, "fsync", lambda file: touched.add(os.fstat(file).st_ino))
        spies.setattr(files, "sha256_of", lambda path: touched.add(path.stat().st_ino) or sha256_of(path))

    with monkeypatch.context() as spies:
        root = project.build(license="MIT", before={"gate": watch, "publish": lambda _plan: spies.undo()}).root

    assert (root / "README.md").stat().st_ino in touched
    assert len(linked) > 1
    assert linked.isdisjoint(touched)
