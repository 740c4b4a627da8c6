"""A push replaces only what an earlier push of the same dataset sent, and only with what the user last built."""

import contextlib
import shutil
import tarfile
from pathlib import Path

import pytest

from project import CHECKOUT, Project, command
from recordings import write_recording
from remedies import refusal
from servers import files_of, status

pytestmark = pytest.mark.integration

WRITES = r"^(POST|PUT|DELETE) "


@contextlib.contextmanager
def another_project(name, source, **keys):
    Path("other").mkdir()
    with contextlib.chdir("other"):
        write_recording("raw/a", source=source, cameras=())
        yield Project(Path.cwd(), name).build(repo_id="lab/set", **keys).root


def refused(hub, *arguments):
    hub.requests.clear()
    told = command("push", *arguments, status=2)
    assert not hub.asked(WRITES)
    return told


def commit(hub, files):
    """As a colleague does on the Hub's website."""
    hub.add("lab/set", hub.repositories["lab/set"].files("main") | files)


@pytest.mark.parametrize(("name", "source"), [("kitchen", 1), ("set", 2)], ids=["another name", "other episodes"])
def test_a_copied_recipe_does_not_replace_another_dataset(hub, releases, push, name, source):
    push()
    with another_project(name, source) as other:
        for flags in ((), ("-n",), ("--overwrite",)):
            assert "holds a release of `set`" in refused(hub, name, *flags)
        assert releases[1].name in refused(hub, name)
        command("push", name, "--replace")
    assert hub.repositories["lab/set"].files("v3.0") == files_of(other)


def test_the_same_dataset_may_be_pushed_from_another_machine(hub, releases, push):
    push()
    with another_project("set", 1, trim={"start": 0.1}) as other:
        command("push", "set")
    assert hub.repositories["lab/set"].files("v3.0") == files_of(other)


@pytest.mark.parametrize(("newer", "cause"), [("drop", "leaves out episodes that this one has: a#1"), ("day", "b#0")])
def test_a_stale_copy_of_the_project_does_not_undo_a_colleagues_release(hub, releases, newer, cause):
    with another_project("set", 1, sources=[{"path": "raw/*", "exclude_episodes": [1] * (newer == "drop")}]):
        if newer == "day":
            write_recording("raw/b", source=2, cameras=())
            Project(Path.cwd()).build(repo_id="lab/set")
        command("push", "set")
    assert cause in refused(hub, "set")


def test_going_public_does_not_open_earlier_private_releases_unasked(hub, releases, push):
    push("--release", releases[0].name)
    assert f"its history has release-{releases[0].name}" in refused(hub, "set", "--public")
    push("--public", "--with-history")
    assert not hub.repositories["lab/set"].private


def test_the_release_of_a_trial_recipe_is_not_sent_as_the_usual_ones(hub, project, push):
    write_recording("raw/a", cameras=())
    project.recipe(repo_id="lab/set")
    shutil.copy("config/config.yaml", "try.yaml")
    project.run("--configfile", "try.yaml")
    assert "did not read config/config.yaml" in refused(hub, "set")
    push("--configfile", "try.yaml")


def test_an_export_and_its_release_do_not_replace_each_other(hub, releases, push):
    export = ("--export", "lerobot-v2.1", "--to")
    assert "is the repository of the release" in refused(hub, "set", *export, "hf://datasets/lab/set")
    push("--to", "hf://datasets/lab/one")
    assert "holds a release of `set`" in refused(hub, "set", *export, "hf://datasets/lab/one")
    push(*export, "hf://datasets/lab/one", "--replace")
    assert "holds the lerobot-v2.1 export of `set`" in refused(hub, "set", "--to", "hf://datasets/lab/one")


def test_a_colleagues_files_and_edits_stop_a_push(hub, releases, push):
    old, new = releases
    push("--release", old.name)
    added = {"LICENSE": b"Free.", "eval/results.csv": b"0.93"}
    commit(hub, added | {"README.md": b"A better card."})

    told = refused(hub, "set")
    assert all(line in told for line in ("README.md was edited", "LICENSE was added", "eval/results.csv was added"))
    keep = ("--keep", "./LICENSE", "--keep", "eval/")
    assert "--keep LICENCE matches no file" in refused(hub, "set", "--keep", "LICENCE", "--overwrite")
    assert "LICENSE" not in refused(hub, "set", *keep, "--replace")
    assert "--keep cannot keep README.md" in refused(hub, "set", "--keep", "README.md")

    push(*keep, "--overwrite")
    assert hub.repositories["lab/set"].files("v3.0") == files_of(new) | added
    push("--overwrite")
    assert hub.repositories["lab/set"].files("v3.0") == files_of(new)


def test_the_files_of_an_interrupted_push_are_ours_for_a_later_release_too(hub, releases, push, project, small_commits):
    push("--release", releases[0].name)
    hub.fail("POST .*/commit/", status(403), after=3)
    push(status=2)
    write_recording("raw/b", source=2, cameras=())
    newest = project.build(repo_id="lab/set").root
    push()
    assert hub.repositories["lab/set"].files("v3.0") == files_of(newest)


def test_a_bucket_keeps_another_datasets_pointer(s3, releases, push, request):
    address = f"s3://recordings/{request.node.name}"
    push("--to", address)
    with another_project("kitchen", 2):
        assert "holds a release of `set`" in command("push", "kitchen", "--to", address, status=2)
        command("push", "kitchen", "--to", address, "--replace")


def test_a_release_that_the_recipe_or_sheet_has_outrun_is_not_sent(hub, project, push):
    write_recording("raw/a", cameras=())
    sheet = Path("r.csv")
    sheet.write_text("episode_id,decision\n")
    first = project.build(repo_id="lab/set", review="r.csv").root

    sheet.write_text("episode_id,decision\na#1,drop\n")
    assert "r.csv changed after the last build" in refused(hub, "set", "--public")
    sheet.write_text("episode_id,decision\na#1,drop\na#9,drop\n")
    refusal(project)
    assert "the last build did not end in a release" in refused(hub, "set", "--public")
    push("--release", first.name)

    sheet.write_text("episode_id,decision\na#1,drop\n")
    second = project.build().root
    project.recipe(keep_releases=3)
    assert "config/config.yaml changed" in refused(hub, "set")
    assert project.build().root == second
    push()
    assert hub.repositories["lab/set"].files("v3.0") == files_of(second)

    command("use", "set", first.name)
    assert "is not that of the last build" in refused(hub, "set")

    Path("raw/b").mkdir()
    Path("raw/b/notes.txt").touch()
    refusal(project)
    assert "the last build did not end in a release" in refused(hub, "set")
    shutil.rmtree("raw")
    refusal(project)
    assert "the last build did not end in a release" in refused(hub, "set")


def test_decisions_in_a_sheet_that_no_build_reads_stop_a_push(hub, project, push):
    write_recording("raw/a", cameras=())
    Path("set-review.csv").write_text("episode_id,decision\n")
    project.build(repo_id="lab/set")
    push()
    Path("set-review.csv").write_text("episode_id,decision\na#1,drop\n")
    project.build()
    assert "`review: set-review.csv`" in refused(hub, "set")


def test_a_push_says_what_a_release_of_an_earlier_version_holds(hub, project):
    with tarfile.open(CHECKOUT / "tests/fixtures/0.3.0.tar.xz") as archive:
        archive.extractall(filter="data")
    destination = ("kitchen", "--to", "hf://datasets/lab/set")
    assert "so it also holds:\n" in refused(hub, *destination)
    assert "any sound track and tags" in command("push", *destination, "--release", "current")
