"""We move and delete only what we made, and what we seal stays as it is."""

import os
import shutil
from pathlib import Path

import pytest

import damage
from episeal.model.findings import UserError
from project import faults, snapshot
from recordings import DATA, write_recording

pytestmark = pytest.mark.integration


@pytest.fixture
def built(project):
    write_recording("raw/a")
    project.older = project.build().root
    project.newest = project.build(repo_id="lab/set").root
    return project


@pytest.mark.parametrize("place", ["raw", "meta/raw"])
@pytest.mark.parametrize("leads_to_a_release", [False, True])
def test_a_link_in_a_release_is_moved_and_never_followed(built, place, leads_to_a_release):
    target = built.older if leads_to_a_release else built.root / "raw"
    link, before = built.newest / place, snapshot(target)
    link.symlink_to(os.path.relpath(target, link.parent))

    assert built.build().root == built.newest

    assert snapshot(target) == before
    assert (built.results / "strays" / built.newest.name / place).resolve() == target


@pytest.mark.parametrize("name", ["meta", "."])
def test_nothing_is_mended_or_moved_through_a_link(built, name):
    shutil.rmtree(replaced := built.newest / name)
    replaced.symlink_to(built.root / "raw/a" / name)
    before = snapshot(Path("raw"))
    with pytest.raises(UserError, match="behind a link"):
        built.build()
    built.chore("record", record_id="a")
    assert snapshot(Path("raw")) == before
    replaced.unlink()
    assert built.build().root == built.newest


def test_an_edited_file_is_kept_when_the_sealed_one_comes_back(built):
    (built.newest / "README.md").unlink()
    (built.newest / "README.md").write_text("my own words")
    built.build()
    assert (built.results / "strays" / built.newest.name / "README.md").read_text() == "my own words"


def test_prune_removes_only_what_we_made(built):
    mine = [
        "releases/my-subset/notes.txt",
        "releases/202612260000/SHA256SUMS",
        "exports/releases/tsfile/mine/notes.txt",
        "logs/training.log",
        "records/notes.json",
        "work/store/notes.txt",
        "work/runs/mine/notes.txt",
        ".download.partial",
    ]
    for name in mine:
        (built.results / name).parent.mkdir(parents=True, exist_ok=True)
        (built.results / name).write_text("mine")
    backup = shutil.copytree(built.older, built.results / "releases/backup")
    shutil.copy(built.results / "records/a.json", built.results / "records/a-backup.json")
    for folder in (built.older, built.results / "records", built.results / "work/store", built.results / "releases"):
        (folder / "raw").symlink_to(built.root / "raw")
    (built.older / "checkpoint.pt").write_text("days of training")
    sources = snapshot(Path("raw"))

    assert "removed 1 older release" in built.chore("prune")

    assert not built.older.exists()
    assert [name for name in (*mine, "records/a-backup.json") if not (built.results / name).exists()] == []
    assert faults(backup) == set()
    assert snapshot(Path("raw")) == sources
    assert (built.results / "strays" / built.older.name / "checkpoint.pt").read_text() == "days of training"


@pytest.mark.parametrize("name", ["release", "exports/tsfile"])
def test_a_real_folder_in_place_of_the_link_is_named_and_left(built, name):
    built.build(exports=["tsfile"])
    sealed = (built.results / name).resolve()
    (built.results / name).unlink()
    shutil.copytree(sealed, built.results / name)
    with pytest.raises(UserError, match=f"^results/set/{name} is a real folder"):
        built.build()
    assert faults(built.results / name) == set()


def test_sealed_and_stored_files_are_read_only(built):
    built.build(exports=["lerobot-v2.1", "tsfile"])
    damage.flip_bit(built.newest / DATA, keep_time=False)
    built.build()
    folders = [built.results / name for name in ("releases", "exports/releases", "work/store")]
    assert [
        path for folder in folders for path in folder.rglob("*") if path.is_file() and path.stat().st_mode & 0o222
    ] == []


def test_files_are_flushed_before_anything_vouches_for_them(project, monkeypatch):
    flushed, unflushed, fsync, replace = set(), [], os.fsync, Path.replace

    def rename(path, target):
        if Path(target).parent.name == "records":
            needed = [path, *project.results.glob("work/store/*/*")]
        else:
            needed = list(path.rglob("*")) if Path(target).parent.name == "releases" else []
        unflushed.append([one for one in needed if one.stat().st_ino not in flushed] if needed else None)
        return replace(path, target)

    monkeypatch.setattr(os, "fsync", lambda file: (flushed.add(os.fstat(file).st_ino), fsync(file)))
    monkeypatch.setattr(Path, "replace", rename)
    write_recording("raw/a")
    project.build()
    assert [one for one in unflushed if one is not None] == [[], []]


def test_the_summary_says_when_it_relied_on_size_and_time(project):
    write_recording("raw/a")
    project.build()
    assert "audit" not in project.said
    write_recording("raw/b", source=2)
    project.build()
    assert "For 2 linked files of earlier builds, only size and modification time were checked" in project.said
    assert "episeal run audit" in project.said


def test_prune_keeps_a_file_that_replaced_a_sealed_one_and_a_users_empty_folder(built):
    (built.older / "README.md").unlink()
    (built.older / "README.md").write_text("my own words")
    (built.results / "logs/mine").mkdir(parents=True)
    built.chore("prune")
    assert (built.results / "strays" / built.older.name / "README.md").read_text() == "my own words"
    assert (built.results / "logs/mine").is_dir()
