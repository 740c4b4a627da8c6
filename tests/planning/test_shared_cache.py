"""The datasets of a project share one cache, and none depends on another's folder."""

import errno
import json
import os
import shutil

import pytest

import damage
from episeal.assemble import merge
from episeal.convert import part
from episeal.model.findings import UserError
from episeal.video import proved
from project import Project, snapshot
from raw_files import write_aloha
from recordings import assert_stamps_agree, write_recording

SMALL = {"resize": {"*": [32, 32]}, "encoding": {"codec": "h264", "preset": "ultrafast"}}


@pytest.fixture
def other(project):
    write_recording("raw/a", lengths=[4, 5])
    project.build(**SMALL)
    return Project(project.root, "other")


def payload_of(release):
    return {name: file for name, file in release.manifest["files"].items() if name.startswith(("data/", "videos/"))}


def test_a_second_dataset_converts_and_merges_nothing_and_outlives_the_first(project, other, monkeypatch):
    monkeypatch.delattr(part, "_Conversion")
    monkeypatch.setattr(merge, "write_data_file", None)
    assert payload_of(other.build(license="mit", **SMALL)) == payload_of(project.release)

    shutil.rmtree(project.results)
    assert "every byte is as recorded" in other.chore("audit")


def test_other_rows_take_the_same_clips_also_after_prune(project, other, monkeypatch):
    project.chore("prune")
    monkeypatch.delattr(proved, "encode")
    release = other.build(derive={"twice": "action * 2"}, **SMALL)
    assert "twice" in release.info["features"]


def test_a_mistake_in_the_recipe_loses_no_clip(project, other, monkeypatch):
    monkeypatch.delattr(proved, "encode")
    with pytest.raises(UserError, match="actoin"):
        project.build(derive={"twice": "actoin * 2"})
    assert "twice" in project.build(derive={"twice": "action * 2"}).info["features"]


def test_damage_in_one_dataset_does_not_reach_another(project, other):
    expected = payload_of(project.release)
    for name in expected:
        damage.flip_bit(project.release.root / name)
    before = snapshot(project.results)
    assert payload_of(other.build(**SMALL)) == expected
    assert snapshot(project.results) == before


def test_damage_to_a_shared_file_is_found_and_mended_in_each_dataset(project, other):
    expected = payload_of(other.build(**SMALL))
    for name in expected:
        assert (other.release.root / name).samefile(project.release.root / name)
        damage.flip_bit(other.release.root / name)

    for dataset in (other, project):
        with pytest.raises(UserError, match="the audit failed"):
            dataset.chore("audit")
        assert payload_of(dataset.build()) == expected
        assert "every byte is as recorded" in dataset.chore("audit")
    assert "every byte is as recorded" in other.chore("audit")


def test_pruning_one_dataset_takes_nothing_from_another(project, other):
    shared = [other.release.root / name for name in payload_of(other.build(**SMALL))]
    links = [path.stat().st_nlink for path in shared]
    project.build(resize={"*": [16, 16]})

    project.chore("prune")

    assert sum(path.stat().st_nlink for path in shared) < sum(links)
    assert "every byte is as recorded" in other.chore("audit")


def test_files_are_copied_where_they_cannot_be_linked(project, other, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EXDEV, "another file system")

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.delattr(part, "_Conversion")
    assert payload_of(other.build(**SMALL)) == payload_of(project.release)
    assert {path.stat().st_nlink for path in other.results.glob("work/store/*/*")} == {1}


def test_what_a_function_gave_before_a_forced_conversion_never_comes_back(project, monkeypatch):
    write_recording("raw/a", cameras=(), lengths=[2, 2])
    function = (
        "import os\n\ndef gain(episode):\n    return {'gain': episode['action'][:, 0] * 0 + int(os.environ['GAIN'])}\n"
    )
    (project.root / "rig.py").write_text(function)
    monkeypatch.setenv("GAIN", "1")
    project.build(transform="rig.py:gain")
    monkeypatch.setenv("GAIN", "2")
    project.build(forced=["convert"], min_frames=2)

    releases = project.build(min_frames=1), Project(project.root, "other").build(transform="rig.py:gain")

    assert [release.json("meta/stats.json")["gain"]["min"] for release in releases] == [[2], [2]]


def test_sources_with_the_same_id_and_file_names_are_told_apart(project):
    for number, folder in enumerate(("first", "second"), 1):
        write_recording(f"{folder}/a", source=number, lengths=[4], size=(32, 32))
        release = Project(project.root, folder).build(sources=[f"{folder}/a"])
        assert assert_stamps_agree(release.root) == [(number, 0)]


def test_nothing_is_cached_of_a_source_that_changed_while_it_was_read(project, monkeypatch):
    write_aloha("raw/a.hdf5", size=(32, 32))
    monkeypatch.setattr(part, "report_lost_audio", lambda *_: (project.root / "raw/a.hdf5").touch())
    monkeypatch.setattr("episeal.storage.cache.Cache.withdraw", None)  # as if the job were killed before that
    with pytest.raises(UserError, match="changed while it was read"):
        project.build(sources=[{"path": "raw/*", "fps": 10, "task": "fold"}], encoding=SMALL["encoding"])
    # A clip's trace goes by that clip's own checksum, so it says nothing of the source.
    entries = [json.loads(path.read_text())["files"] for path in project.results.glob("work/cache/*")]
    assert all(own and all(name == file["sha256"] for name, file in own.items()) for own in entries)
