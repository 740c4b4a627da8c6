"""Against SeaweedFS, a real S3 server."""

import json
import random
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
from test_hub_sources import fetch

import servers
from episeal.model.findings import UserError
from episeal.remote.address import parse_address
from episeal.remote.bucket import Bucket
from episeal.remote.uploads import Uploads
from episeal.runtime.parallel import in_order
from project import Running
from servers import RATE_LIMIT, cut_short, files_of, garbled, late, s3_error, status

pytestmark = [pytest.mark.integration, pytest.mark.xdist_group("s3")]
LARGE = random.Random(0).randbytes(12_000_000)
UPLOADS = r"^PUT (?!.*\(copy\))"


def objects(s3, folder=""):
    names = [meta["path"] for meta in s3.store.list(folder or None).collect()]
    return {name.removeprefix(f"{folder}/"): bytes(s3.store.get(name).bytes()) for name in names}


def published(s3, pointer="release.json"):
    return objects(s3, json.loads(bytes(s3.store.get(pointer).bytes()))["path"])


def test_a_glob_builds_repeats_offline_and_takes_new_recordings_on_update(project, s3, recordings):
    def upload(folder, files):
        for name, content in files.items():
            s3.store.put(f"{folder}/{name}", content)

    upload("2026/monday", recordings[0])
    upload("2025/old", recordings[1])
    release = project.build(sources=f"{s3.folder}/2026/*")
    assert [(one["id"], one["repo_id"]) for one in release.manifest["sources"]] == [("monday", f"{s3.folder}/2026")]
    assert not s3.asked("2025")

    upload("2026/tuesday", recordings[1])
    s3.requests.clear()
    assert project.build() == release
    assert not s3.requests

    fetch(f"{s3.folder}/2026/*", updates=True)
    assert not s3.asked("monday")
    assert [one["id"] for one in project.build().manifest["sources"]] == ["monday", "tuesday"]
    assert "1 of 2 records to convert" in project.said
    for secret in (servers.KEY, servers.SECRET):
        assert not [name for name, content in files_of(project.root).items() if secret.encode() in content]


def test_one_object_in_parts_resumes(project, s3):
    s3.store.put("a b.hdf5", LARGE, use_multipart=True)
    url = f"{s3.folder}/a b.hdf5"
    assert "1 file (12.0 MB) would be downloaded" in fetch(url, "estimate")[1]
    s3.fail("^GET /.*/a b.hdf5", cut_short)
    s3.fail("^GET /.*/a b.hdf5", status(403))
    with pytest.raises(UserError):
        fetch(url)
    s3.served = 0
    assert Path(fetch(url)[0].path).read_bytes() == LARGE
    assert s3.served < 0.7 * len(LARGE)


def test_a_fetch_survives_rate_limits_timeouts_and_wrong_bytes(project, s3, monkeypatch):
    monkeypatch.setenv("EPISEAL_REMOTE_TIMEOUT", "1")
    content = {"limited": b"1", "slow": b"2", "garbled": b"3", "empty": b""}
    for name, data in content.items():
        s3.store.put(name, data)
    s3.fail("GET .*/limited", RATE_LIMIT, times=3)
    s3.fail("GET .*/slow", late, times=2)
    s3.fail("GET .*/garbled", garbled)
    assert files_of(Path(fetch(s3.folder)[0].path)) == content
    assert not s3.faults


def test_an_object_that_changed_since_the_listing_is_refused(project, s3):
    s3.store.put("a", b"first")
    s3.fail("list-type", lambda answer: (answer(), s3.store.put("a", b"other"))[0])
    with pytest.raises(UserError, match=r"has changed since it was listed\. Run `episeal run update`"):
        fetch(s3.folder)
    assert files_of(Path(fetch(s3.folder, updates=True)[0].path)) == {"a": b"other"}


def test_the_markers_of_folders_are_no_files(project, s3):
    s3.store.put("a/rows", b"x")

    def with_markers(answer):
        listed, prefix = answer()[2].decode(), s3.folder.rpartition("/")[2]
        rest = "<LastModified>2026-01-01T00:00:00Z</LastModified><Size>0</Size>"
        markers = "".join(f"<Contents><Key>{prefix}/{name}/</Key>{rest}</Contents>" for name in "ab")
        return 200, {}, listed.replace("<Contents>", f"{markers}<Contents>", 1).encode()

    s3.fail("list-type", with_markers)
    assert files_of(Path(fetch(s3.folder)[0].path)) == {"a/rows": b"x"}


def test_an_object_name_cannot_leave_its_folder(project, s3):
    s3.store.put("harmless", b"x")

    def renamed(answer):
        return 200, {}, answer()[2].replace(b"harmless", b"../../../../../escaped")

    s3.fail("list-type", renamed)
    with pytest.raises(UserError, match="not a plain path"):
        fetch(s3.folder)
    assert not list(project.root.parent.rglob("escaped"))


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong-secret", "answered 403.*AWS_ACCESS_KEY_ID"),
        ("AWS_ALLOW_HTTP", "false", "set AWS_ALLOW_HTTP=true"),
    ],
)
def test_wrong_settings_are_named_without_a_credential(project, s3, monkeypatch, variable, value, message):
    monkeypatch.setenv(variable, value)
    with pytest.raises(UserError, match=message) as refusal:
        fetch(s3.folder)
    assert servers.KEY not in str(refusal.value)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("answer", "remedy"),
    [
        (s3_error(400, "ExpiredToken"), "Renew them"),
        (s3_error(403, "RequestTimeTooSkewed"), "clock is wrong"),
        (s3_error(301, "PermanentRedirect"), "Set AWS_REGION"),
        (s3_error(400, "AuthorizationHeaderMalformed"), "Set AWS_REGION"),
        (s3_error(404, "NoSuchBucket"), "Check the bucket's name"),
    ],
)
@pytest.mark.parametrize("request_", ["list-type", "^PUT"])
def test_the_remedy_follows_the_error_code(s3, releases, push, answer, remedy, request_):
    s3.fail(request_, answer)
    said = push("--to", s3.folder, status=2)
    assert remedy in said
    assert "AWS_ACCESS_KEY_ID" not in said
    assert servers.KEY not in said


@pytest.mark.parametrize("answer", [s3_error(400, "RequestTimeout"), s3_error(404, "NoSuchUpload")])
@pytest.mark.parametrize("method", ["PUT", "POST"])
def test_an_upload_that_the_server_gave_up_starts_again(s3, releases, push, monkeypatch, answer, method):
    monkeypatch.setattr("episeal.remote.uploads.LARGEST_SINGLE_PUT", 0)
    s3.fail(rf"{method} .*README.md\?.*uploadId", answer)
    push("--to", s3.folder)
    assert len(s3.asked(r"POST .*README.md\?uploads")) == 2
    assert published(s3) == files_of(releases[1])


def uploads_of(s3, path, content):
    path.write_bytes(content)
    address = parse_address(s3.folder)
    return Uploads(Bucket(address), [len(content)]), f"{address.path}/a"


def test_an_upload_may_take_longer_than_a_silence(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("EPISEAL_REMOTE_TIMEOUT", "1")
    uploads, key = uploads_of(s3, tmp_path / "a", LARGE)
    s3.fail("^PUT", late)
    uploads.put(key, tmp_path / "a")
    assert len(s3.asked("^PUT")) == 1
    assert objects(s3) == {"a": LARGE}


def test_an_upload_that_ran_out_of_time_gets_more(s3, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("EPISEAL_REMOTE_TIMEOUT", "1")
    uploads, key = uploads_of(s3, tmp_path / "a", b"x")
    s3.fail("^PUT", lambda answer: (time.sleep(2.3), answer())[1], times=9)  # the first limit is 2 s
    uploads.put(key, tmp_path / "a")
    assert "ran out of time" in capsys.readouterr().err
    assert objects(s3) == {"a": b"x"}


def test_after_a_timeout_one_part_of_one_file_is_sent_at_a_time(s3, tmp_path, monkeypatch):
    monkeypatch.setattr("episeal.remote.uploads.LARGEST_SINGLE_PUT", 0)
    (tmp_path / "small").write_bytes(b"x")
    uploads, key = uploads_of(s3, tmp_path / "a", LARGE)
    s3.fail("^PUT", s3_error(400, "RequestTimeout"))
    uploads.put(key, tmp_path / "small")
    events = []

    def watched(answer):
        events.append("start")
        time.sleep(0.2)
        made = answer()
        events.append("end")
        return made

    s3.fail("^PUT", watched, times=4)
    list(in_order(lambda name: uploads.put(name, tmp_path / "a"), [key, f"{key}2"], 2))
    assert events == ["start", "end"] * 4
    assert objects(s3) == {"a": LARGE, "a2": LARGE}


def test_a_push_sends_what_changed_and_moves_the_pointer_last(s3, releases, push):
    old, new = map(files_of, releases)
    push("--to", s3.folder, "--release", releases[0].name)
    assert published(s3) == old
    changed = [name for name, content in new.items() if content not in old.values()]
    s3.store.put(f"releases/{releases[1].name}/data/stale.parquet", b"x")

    s3.requests.clear()
    assert "stale.parquet was added" in push("--to", s3.folder, status=2)
    said = push("--to", s3.folder, "--dry-run", "--overwrite")
    assert f"send {len(changed)} files" in said
    assert "remove 1 stale file" in said
    assert not s3.asked("^(PUT|POST|DELETE)")

    push("--to", s3.folder, "--overwrite")
    assert published(s3) == new
    assert objects(s3, f"releases/{releases[0].name}") == old
    assert len(s3.asked(UPLOADS)) == len(changed) + 1
    assert [line.rpartition("/")[2] for line in s3.asked("^PUT")[-2:]] == ["SHA256SUMS", "release.json"]

    s3.requests.clear()
    push("--to", s3.folder)
    assert not s3.asked("^(PUT|POST|DELETE)")

    push("--to", s3.folder, "--export", "tsfile")
    assert published(s3, "exports/tsfile.json") == files_of(Path("results/set/exports/tsfile"))
    assert published(s3) == new


def test_damage_in_the_bucket_is_not_copied(s3, releases, push):
    push("--to", s3.folder, "--release", releases[0].name)
    name = f"releases/{releases[0].name}/meta/tasks.parquet"
    s3.store.put(name, bytes(s3.store.get(name).bytes())[::-1])
    push("--to", s3.folder)
    assert s3.asked(r"tasks.parquet \(copy\)")
    assert published(s3) == files_of(releases[1])


def test_a_wrong_upload_in_parts_leaves_the_pointer(s3, releases, push, monkeypatch):
    monkeypatch.setattr("episeal.remote.uploads.LARGEST_SINGLE_PUT", 0)
    wrong = files_of(releases[1])["README.md"][::-1]
    name = f"releases/{releases[1].name}/README.md"
    s3.fail(r"POST .*README.md\?uploadId", lambda answer: (answer(), s3.store.put(name, wrong, use_multipart=True))[0])
    assert "differs from the release in README.md" in push("--to", s3.folder, status=2)
    assert not [name for name in objects(s3) if name.endswith(("release.json", "SHA256SUMS"))]
    push("--to", s3.folder)
    assert published(s3) == files_of(releases[1])


@pytest.mark.parametrize("name", ["thesis.pdf", "release.json"])
def test_a_foreign_folder_is_left_alone(s3, releases, push, name):
    s3.store.put(name, b"years of work")
    assert f"something other than releases ({name})" in push("--to", s3.folder, status=2)
    assert objects(s3) == {name: b"years of work"}


def test_of_two_pushes_at_once_one_fails(s3, releases, push):
    push("--to", s3.folder, "--release", releases[0].name)
    other = json.dumps({"id": "0" * 12}).encode()
    s3.fail("PUT .*SHA256SUMS", lambda answer: (answer(), s3.store.put("release.json", other))[0])
    assert "Another push may be running" in push("--to", s3.folder, status=2)
    assert objects(s3)["release.json"] == other


def test_a_push_survives_a_kill_rate_limits_and_a_timeout(project, s3, releases, push, monkeypatch):
    push("--to", s3.folder, "--release", releases[0].name)
    reached, killed = threading.Event(), threading.Event()
    s3.fail("PUT .*README.md", lambda _answer: (reached.set(), killed.wait(60), (503, {}, b""))[-1])
    running = Running([sys.executable, "-m", "episeal", "push", "set", "--to", s3.folder], project.root)
    running.until(reached.is_set)
    running.process.kill()
    running.finish(-signal.SIGKILL)
    killed.set()
    assert published(s3) == files_of(releases[0])

    monkeypatch.setenv("EPISEAL_REMOTE_TIMEOUT", "1")
    s3.fail("PUT .*README.md", RATE_LIMIT, times=3)
    s3.fail("PUT .*release.json", late)
    push("--to", s3.folder)
    assert not s3.faults
    assert published(s3) == files_of(releases[1])
