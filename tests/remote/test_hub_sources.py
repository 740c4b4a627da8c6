import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import servers
from episeal.launch.request import Request
from episeal.launch.run import Run
from episeal.model.findings import UserError
from episeal.recipe.loading import read_datasets
from episeal.remote.sources import Fetcher
from episeal.storage import files
from project import command, parse_recipe
from servers import RATE_LIMIT, cut_short, files_of, garbled, late, status

URL = "hf://datasets/lab/monday"
FILES = {"a/rows.bin": bytes(range(256)) * 800, "a/info.json": b"{}", "b/empty": b"", "c d/#1.txt": b"text"}


def fetch(path=URL, mode="download", revision=None, **options):
    """The local source, and the notes."""
    (dataset,) = parse_recipe({"datasets": [{"name": "set", "sources": [{"path": path, "revision": revision}]}]})
    fetcher = Fetcher(mode, **options)
    local = fetcher.localised(dataset)
    return local and local.sources[0], "\n".join(fetcher.notes)


def mirrored(**options):
    found = files_of(Path(fetch(**options)[0].path))
    del found[".gitattributes"]
    return found


def test_a_release_names_the_commit_and_repeats_without_the_network(project, hub, recordings):
    repo = hub.add("lab/monday", recordings[0], tag="v3.0")
    repo.commit(recordings[1])
    release = project.build(sources=[{"path": URL, "revision": "v3.0"}])

    (source,) = release.manifest["sources"]
    assert (source["id"], source["repo_id"], source["revision"]) == ("monday", "lab/monday", repo.tags["v3.0"])
    assert not [name for name, content in files_of(release.root).items() if b"mirrors" in content]
    assert not [name for name, content in files_of(project.root).items() if servers.TOKEN.encode() in content]

    hub.stop()
    project.build()
    assert "up to date" in project.said
    shutil.rmtree("results")
    assert project.build().root.name == release.root.name


def test_a_preview_reads_the_mirror_and_fetches_nothing(project, hub, recordings):
    hub.add("lab/monday", recordings[0])
    project.recipe(sources=[URL])
    assert "Run `episeal run fetch` first" in command("preview", "set", status=2)
    fetch()
    hub.stop()
    assert command("preview", "set").startswith("set: monday#0")


def test_a_revision_stays_until_an_update_and_the_old_mirror_stays_after_it(project, hub):
    repo = hub.add("lab/monday", FILES)
    first, _ = fetch()
    newer = {"a/rows.bin": FILES["a/rows.bin"], "a/info.json": b"[]"}
    commit = repo.commit(newer)
    assert fetch()[0] == first

    hub.requests.clear()
    second, notes = fetch(updates=True)

    assert second.revision == commit
    assert f"replaces {first.revision[:12]}. It no longer has b/empty" in notes
    assert [line.rpartition("/")[2] for line in hub.asked("/resolve/")] == ["info.json"]
    assert mirrored() == newer
    assert files_of(Path(first.path)).items() >= FILES.items()


def test_a_failed_update_leaves_the_earlier_commit_in_use(project, hub):
    repo = hub.add("lab/monday", FILES)
    fetch()
    repo.commit({"new": b"1"})
    hub.fail("/resolve/", status(403))
    with pytest.raises(UserError, match=r"answered 403.*HF_TOKEN"):
        fetch(updates=True)
    assert mirrored(mode="offline") == FILES


def test_without_a_revision_the_formats_tag_is_taken(project, hub):
    repo = hub.add("lab/monday", FILES, tag="v2.1")
    repo.commit({"half": b"a push"})
    assert mirrored() == FILES
    assert mirrored(revision="main") == {"half": b"a push"}


def test_a_branch_counts_as_a_version(project, hub):
    repo = hub.add("lab/monday", {"old": b"1"}, tag="v2.1")
    repo.branches["v3.0"] = repo.commit(FILES)
    repo.commit({"half": b"a push"})
    assert mirrored() == FILES


@pytest.mark.parametrize("path", ["c d", "c d/*.txt", "c d/#1.txt"])
def test_only_the_sources_folder_is_listed(project, hub, path):
    hub.add("lab/monday", FILES)
    fetch(f"{URL}/{path}")
    assert [line.rpartition("/")[2] for line in hub.asked("/resolve/")] == ["#1.txt"]
    assert hub.asked("/tree/") == hub.asked(r"/tree/\w+/c d\?")


@pytest.mark.parametrize("path", ["", "/a", "/a/info.json"])
def test_an_unfinished_push_is_seen_from_any_folder(project, hub, path):
    hub.add("lab/monday", FILES | {"episeal-push-unfinished.txt": b""})
    with pytest.raises(UserError, match="has not finished"):
        fetch(URL + path)


@pytest.mark.parametrize("fault", [late, RATE_LIMIT])
def test_a_listing_goes_on_from_the_page_that_failed(project, hub, monkeypatch, capsys, fault):
    monkeypatch.setenv("EPISEAL_REMOTE_TIMEOUT", "1")
    hub.add("lab/monday", FILES)
    hub.page_size = 2
    hub.fail("cursor=4", fault)
    assert mirrored() == FILES
    assert "Trying again" in capsys.readouterr().err
    assert len(hub.asked("cursor=4")) > len(hub.asked("cursor=2"))


def test_a_gated_dataset_is_not_pinned_until_access_is_given(project, hub):
    repo = hub.add("lab/monday", FILES)
    repo.is_withheld = True
    for mode in ("estimate", "download"):
        with pytest.raises(UserError, match=r"is gated.*Request access"):
            fetch(mode=mode)
    assert not list(Path("mirrors").rglob("*.json"))
    with pytest.raises(UserError, match=r"is gated.*Request access"):
        fetch(f"{URL}/a/info.json")  # its hash is listed, and its content is refused
    repo.is_withheld = False
    assert mirrored() == FILES


@pytest.mark.parametrize("is_pinned", [True, False])
def test_a_stored_listing_with_masked_hashes_is_discarded(project, hub, is_pinned):
    hub.add("lab/monday", FILES)
    folder = Path(fetch()[0].path).parent
    files.remove(folder)
    stored = folder.with_suffix(".json")
    version = json.loads(stored.read_text()) | {"checked": {}}
    version["listing"]["files"]["a/rows.bin"]["digest"] = "*" * 64
    stored.write_text(json.dumps(version))
    if not is_pinned:
        (folder.parent / "pins.json").unlink()
    assert mirrored() == mirrored(mode="offline") == FILES


def test_a_glob_fetches_only_its_matches(project, hub):
    hub.add("lab/monday", FILES)
    source, _ = fetch(f"{URL}/[ab]")
    assert files_of(Path(source.path).parent).keys() == {"a/rows.bin", "a/info.json", "b/empty"}


def test_an_interrupted_fetch_resumes_within_the_file_and_keeps_its_commit(project, hub):
    repo = hub.add("lab/monday", FILES)
    hub.fail("rows.bin", cut_short)
    hub.fail("rows.bin", status(503), times=3)
    with pytest.raises(UserError, match=r"answered 503.*what was transferred is kept"):
        fetch()
    assert not list(Path("mirrors").rglob("rows.bin"))
    with pytest.raises(UserError, match="not fetched, or not completely"):
        fetch(mode="offline")
    assert "1 file (102.4 kB) would be downloaded" in fetch(mode="estimate")[1]

    repo.commit({"newer": b""})
    hub.served = 0
    assert mirrored() == FILES
    assert hub.served == len(FILES["a/rows.bin"]) // 2


@pytest.mark.parametrize("pattern", ["/refs", "/api/datasets/lab/monday$", "/tree/", "rows.bin"])
def test_a_fetch_survives_a_rate_limit(project, hub, pattern):
    hub.add("lab/monday", FILES)
    hub.fail(pattern, RATE_LIMIT)
    assert mirrored() == FILES
    assert not hub.faults


def test_a_fetch_survives_a_timeout(project, hub, monkeypatch, capsys):
    monkeypatch.setenv("EPISEAL_REMOTE_TIMEOUT", "1")
    hub.add("lab/monday", FILES)
    hub.fail("rows.bin", late)
    assert mirrored() == FILES
    assert "did not answer within 1 s" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["rows.bin", "info.json"])
def test_wrong_bytes_of_the_right_length_are_refused(project, hub, name):
    hub.add("lab/monday", FILES)
    hub.fail(name, garbled, times=3)
    with pytest.raises(UserError, match=f"{name} was downloaded twice"):
        fetch()
    assert not list(Path("mirrors").rglob(name))
    assert mirrored() == FILES


def test_an_edit_of_a_mirror_that_kept_the_size_and_time_is_undone(project, hub):
    hub.add("lab/monday", FILES)
    path = Path(fetch()[0].path, "a/info.json")
    before = path.stat()
    path.chmod(0o644)
    path.write_text("[]")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert mirrored() == FILES
    assert mirrored(rereads=True) == FILES


def test_a_damaged_mirror_is_fetched_again_and_a_stray_file_is_refused(project, hub):
    hub.add("lab/monday", FILES)
    folder = Path(fetch()[0].path)
    (folder / "a/info.json").unlink()
    (folder / "a/info.json").write_text("[]")
    assert mirrored() == FILES
    (folder / "mine.txt").touch()
    with pytest.raises(UserError, match=r"has mine\.txt, which hf://datasets/lab/monday does not"):
        fetch()


@pytest.mark.parametrize("name", ["../../../../escaped", "a/../../escaped", "{root}/escaped", "a\\..\\escaped"])
def test_a_remote_name_cannot_leave_its_folder(project, hub, name):
    hub.add("lab/monday", FILES | {name.format(root=project.root): b"x"})
    with pytest.raises(UserError, match="could leave its folder"):
        fetch()
    assert not hub.asked("/resolve/")
    assert [path.name for path in project.root.rglob("*") if path.is_file()] == ["lock"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"path": "s3://key:hunter2@bucket/a"}, "holds credentials"),
        ({"path": "s3://bucket/a?Signature=hunter2"}, "holds credentials"),
        ({"path": "hf://lab/monday"}, "must have the form"),
        ({"path": "ftp://lab/monday"}, "must have the form"),
        ({"path": f"{URL}@v3.0"}, "set `revision`"),
        ({"path": f"{URL}/../other"}, "Write the path plainly"),
        ({"path": URL, "repo_id": "lab/other"}, "differs from lab/monday"),
        ({"path": URL, "archived": True}, "is for local sources"),
        ({"path": "s3://bucket/a", "revision": "v3.0"}, "has no revisions"),
        ({"path": URL, "revision": "v9"}, "has no such revision"),
        ({"path": f"{URL}/z*"}, "matches no file"),
        ({"path": f"{URL}/absent"}, "matches no file"),
        ({"path": "hf://datasets/lab/tuesday"}, "does not exist, or is private"),
    ],
)
def test_mistakes_are_named(project, hub, source, message):
    hub.add("lab/monday", FILES)
    with pytest.raises(UserError, match=message) as refusal:
        project.build(sources=[source])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("request_", [Request(builds=False), Request(purpose="graph")])
def test_what_builds_nothing_downloads_nothing(project, hub, request_):
    project.recipe(sources=URL)
    run = Run({}, [])
    run.request = request_
    with pytest.raises(UserError, match="episeal run fetch"):
        run.fetch("set")
    assert not hub.requests


@pytest.mark.integration
def test_the_dry_run_and_the_targets(project, hub, recordings):
    repo = hub.add("lab/monday", recordings[0], tag="v3.0")
    project.recipe(sources=[{"path": URL, "revision": "v3.0"}], exports="tsfile")
    sizes = [len(content) for content in repo.commits[repo.tags["v3.0"]].values()]

    for target in ((), ("results/set/release.json",)):
        said = project.run("-n", *target)
        assert f"{len(sizes)} files ({sum(sizes) / 1000:.1f} kB) would be downloaded" in said
        assert "Nothing to be done" not in said
    assert not Path("mirrors").exists()
    assert not hub.asked("/resolve/")

    project.run("fetch")
    assert len(hub.asked("/resolve/")) == len(sizes)
    assert not Path("results").exists()

    commit = repo.commit(recordings[1], tag="v3.0")
    hub.requests.clear()
    project.run("fetch", "--forceall")
    assert not hub.requests
    said = project.run("update", "all")
    assert project.release.manifest["sources"][0]["revision"] == commit
    assert servers.TOKEN not in said
    assert not [name for name, content in files_of(project.root).items() if servers.TOKEN.encode() in content]

    hub.stop()
    code = (
        "import sys; from episeal.launch.run import Run; Run({}, []).build('set');"
        "assert not {'huggingface_hub', 'obstore', 'httpx2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_kept_recipe_fetches_its_commit_again(project, hub, recordings):
    repo = hub.add("lab/monday", recordings[0])
    first = project.build(sources=[URL]).root.name
    repo.commit(recordings[1])
    files.remove(Path("mirrors"))
    (dataset,) = read_datasets(Path(f"results/set/recipes/{first}/recipe.yaml"))
    assert project.build(**dataset.given).root.name == first
