import json
import logging
import math
import random
import re
import signal
import struct
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import servers
from project import CHECKOUT, Running
from recordings import TOP, write_recording
from scoring import FILE, scored
from servers import RATE_LIMIT, files_of, late, status

pytestmark = pytest.mark.integration

WRITES = r"^(POST|PUT|DELETE) "


def test_a_push_is_private_sends_what_changed_and_removes_the_rest(hub, releases, push):
    old, new = releases
    push("--release", old.name)
    repo = hub.repositories["lab/set"]
    assert repo.private
    assert repo.files("v3.0") == files_of(old)
    stale = files_of(old).keys() - files_of(new).keys()
    changed = files_of(new).items() - files_of(old).items()
    assert stale
    assert len(changed) < len(files_of(new))

    hub.requests.clear()
    said = push("--dry-run")
    assert f"send {len(changed)} files ({sum(len(content) for _, content in changed) / 1000:.1f} kB)" in said
    assert f"remove {len(stale)} stale file" in said
    assert not hub.asked(WRITES)

    assert f"send {len(changed)} files" in push()
    assert repo.files("v3.0") == repo.files(f"release-{new.name}") == files_of(new)
    assert repo.files(f"release-{old.name}") == files_of(old)
    assert "/tag/" in hub.requests[-1]

    hub.requests.clear()
    push()
    assert not hub.asked(WRITES)


def test_a_dry_run_creates_no_repository(hub, releases, push):
    assert "create it as a private repository" in push("-n")
    assert not hub.repositories


def test_exports_and_tagged_releases(hub, releases, push):
    Path("results/set/tags").mkdir()
    Path("results/set/tags/paper").symlink_to(f"../releases/{releases[0].name}")
    push("--export", "lerobot-v2.1", "--release", "paper", "--to", "hf://datasets/lab/old")
    manifest = json.loads(hub.repositories["lab/old"].files("v2.1")["provenance/manifest.json"])
    assert manifest["payload"]["release"] == releases[0].name

    push("--export", "tsfile", "--to", "hf://datasets/lab/table")
    assert hub.repositories["lab/table"].files("latest") == files_of(Path("results/set/exports/tsfile"))


def test_public_must_be_asked_for(hub, releases, push):
    push()
    push("--public")
    assert not hub.repositories["lab/set"].private
    hub.requests.clear()
    assert "is public, so nothing was sent" in push("--release", releases[0].name, status=2)
    assert not hub.asked(WRITES)


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_foreign_repository_is_left_alone(hub, releases, push, flags):
    hub.add("lab/set", {"thesis.pdf": b"years of work", "SHA256SUMS": b""})
    assert "thesis.pdf was added" in push(*flags, status=2)
    assert not hub.asked(WRITES)


def test_a_broken_seal_sends_nothing(hub, releases, push):
    (releases[1] / "meta/info.json").unlink()
    (releases[1] / "meta/info.json").write_text("{}")
    assert "is broken, so nothing was sent" in push(status=2)
    assert not hub.requests


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--release", "nope"], "has no release or tag `nope`"),
        (["--export", "rlds", "--to", "hf://datasets/lab/rlds"], "has no export `rlds`"),
        (["--export", "tsfile"], "Give it its own with --to"),
        (["--to", "lab/set"], "--to: the URL must have the form"),
        (["--to", "hf://datasets/lab/set/folder"], "fills a whole repository"),
        (["--to", "s3://recordings/set", "--public"], "--public is for the Hub"),
        (["--to", "s3://recordings/*"], "has a wildcard"),
    ],
)
def test_wrong_usage(hub, releases, push, arguments, message):
    assert message in push(*arguments, status=2)
    assert not hub.requests


def test_the_recipe_gives_the_repository(project, releases, push):
    project.recipe()
    assert "has no `repo_id`" in push(status=2)
    project.recipe(repo_id="lab/renamed")
    assert "hf://datasets/lab/renamed would" in push("-n", "--release", "current")


def test_a_remote_gitignore_drops_no_file(hub, releases, push):
    repo = hub.add("lab/set", files_of(releases[0]) | {".gitignore": b"SHA256SUMS"})
    push("--overwrite")
    assert repo.files("v3.0") == files_of(releases[1])


def test_a_branch_that_would_hide_the_tag_is_refused(hub, releases, push):
    repo = hub.add("lab/set", files_of(releases[0]))
    repo.branches["v3.0"] = repo.branches["main"]
    assert "has a branch v3.0" in push(status=2)


def test_a_wrong_remote_hash_moves_no_tag(hub, releases, push):
    repo = hub.add("lab/set", files_of(releases[0]), tag="v3.0")

    def damaging(answer):
        made = answer()
        repo.commits[repo.branches["main"]]["meta/tasks.parquet"] += b"x"
        return made

    hub.fail("/commit/", damaging)
    assert "differs from the release in meta/tasks.parquet" in push(status=2)
    assert list(repo.tags) == ["v3.0"]
    assert repo.files("v3.0") == files_of(releases[0])
    push("--overwrite")
    assert repo.files("v3.0") == files_of(releases[1])


def test_of_two_pushes_at_once_one_fails(hub, releases, push):
    repo = hub.add("lab/set", files_of(releases[0]), tag="v3.0")
    hub.fail("/commit/", lambda answer: (repo.commit(files_of(releases[0])), answer())[1])
    assert "changed during the push" in push(status=2)
    assert repo.files("main") == repo.files("v3.0") == files_of(releases[0])


def test_a_push_survives_rate_limits(hub, releases, push, small_commits):
    for pattern in ("/repos/create", "/commit/", "/tag/"):
        hub.fail(pattern, RATE_LIMIT)
    for _ in range(3):  # more than the tries in a row, with progress between them
        hub.fail("/commit/", RATE_LIMIT, after=1)
    push()
    assert not hub.faults
    assert hub.repositories["lab/set"].files("v3.0") == files_of(releases[1])


def test_a_commit_that_timed_out_is_not_made_twice(hub, releases, push, monkeypatch):
    monkeypatch.setenv("EPISEAL_REMOTE_TIMEOUT", "1")
    hub.fail("/commit/", late)
    assert "did not answer" in push()
    assert len(hub.asked("/commit/")) == 1
    assert hub.repositories["lab/set"].files("v3.0") == files_of(releases[1])


@pytest.mark.parametrize("is_first", [True, False])
def test_wherever_a_push_stops_the_tag_is_whole_and_the_next_finishes(hub, releases, push, small_commits, is_first):
    old, new = map(files_of, releases)
    for stop in range(100):
        hub.repositories.clear()
        repo = hub.add("lab/set", {}) if is_first else hub.add("lab/set", old, tag="v3.0")
        hub.fail("/commit/|/tag/", status(403), after=stop)
        if "Pushed" in push(status=None):
            break
        assert all(repo.files(tag) in (old, new) for tag in repo.tags)
        push()
        assert repo.files("v3.0") == repo.files("main") == new
    assert 4 < stop < 99


def test_no_message_shows_a_credential(hub, releases, push, monkeypatch, capsys):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", True)
    logger = logging.getLogger("huggingface_hub")
    monkeypatch.setattr(logger, "handlers", [logging.StreamHandler(sys.stderr)])
    hub.fail("PUT /upload/", RATE_LIMIT)
    hub.fail("/commit/", status(403, **{"X-Error-Message": f"{servers.TOKEN} may not write"}))
    said = push(status=2) + capsys.readouterr().err
    assert "/upload/" in said
    assert "may not write" in said
    assert servers.SIGNATURE not in said
    assert servers.TOKEN not in said


def test_xet_delivers_files_of_many_chunks(hub):
    from huggingface_hub import HfApi

    repo = hub.add("lab/set", {})
    noise = random.Random(0).randbytes(300_000)
    floats = struct.pack("<100001f", *(math.sin(step / 999) for step in range(100_001))) + b"odd"
    for name, content in {"noise.bin": noise, "floats.bin": floats, "both.bin": floats + noise + bytes(9999)}.items():
        HfApi().upload_file(path_or_fileobj=content, path_in_repo=name, repo_id="lab/set", repo_type="dataset")
        assert repo.files()[name] == content
    assert hub.xorbs


@pytest.mark.parametrize("step", ["/xet-write-token/", "/xorbs/", "/v1/shards"])
@pytest.mark.parametrize("code", [429, 503])
def test_a_push_survives_xets_errors(hub, releases, push, step, code):
    hub.fail(step, status(code))
    assert re.search(rf"answered {code}: .* Trying again", push())
    assert not hub.asked("/upload/")
    assert hub.repositories["lab/set"].files("v3.0") == files_of(releases[1])


def test_a_push_gives_up_when_xet_stays_down(hub, releases, push, small_commits):
    hub.fail("/xet-write-token/", status(503), times=20)
    assert "Run the command again later" in push(status=2)
    assert not hub.repositories["lab/set"].tags


def test_xet_is_not_tried_again_without_the_right_to_write(hub, releases, push):
    hub.fail("/xet-write-token/", status(403))
    said = push(status=2)
    assert re.search(r"answered 403: .* Set HF_TOKEN", said)
    assert "Trying again" not in said


def test_a_push_survives_a_timeout_of_xet(hub, releases, push, monkeypatch):
    monkeypatch.setenv("HF_XET_CLIENT_READ_TIMEOUT", "1s")
    hub.fail("/xorbs/", late)
    assert "the connection to the Hub failed" in push()
    assert hub.repositories["lab/set"].files("v3.0") == files_of(releases[1])


def test_xets_errors_show_no_signature(hub, releases, push):
    signed = f"{hub.url}/storage?Signature={servers.SIGNATURE}"
    hub.fail("/xet-write-token/", status(307, Location=signed))
    hub.fail("/storage", status(503))
    said = push()
    assert "Trying again" in said
    assert "/storage" in said
    assert servers.SIGNATURE not in said


def test_a_push_waits_for_the_quota_of_commits(hub, releases, push, small_commits, monkeypatch):
    def wait(seconds):
        hub.quota = 4 if seconds >= 3600 else 0

    monkeypatch.setattr("episeal.remote.failures.time", SimpleNamespace(sleep=wait))
    hub.quota = 3
    assert "(128 per hour). You can retry this action in about 1 hour. Trying again in 3600 s." in push()
    assert hub.repositories["lab/set"].files("v3.0") == files_of(releases[1])


@pytest.mark.parametrize(
    ("text", "headers", "seconds"),
    [
        ("You can retry this action in 44 minutes.", {"RateLimit": '"api";r=977;t=188'}, 2640),
        ("You can retry this action in less than a minute.", {"Retry-After": "5"}, 60),
        ("You have exceeded our hourly quotas for action: commit. We invite you to retry later.", {}, 900),
        (f"Too many requests by {servers.TOKEN}", {"RateLimit": '"api";r=0;t=188'}, 189),
    ],
)
def test_a_rate_limit_is_shown_and_waited_for(hub, releases, push, waits, text, headers, seconds):
    hub.fail("/commit/", status(429, json.dumps({"error": text}).encode(), **headers))
    assert text.replace(servers.TOKEN, "$HF_TOKEN") in push()
    assert waits == [seconds]


@pytest.mark.parametrize(
    ("quick", "fault", "sizes"),
    [
        (math.inf, None, [1, 2, 4, 4]),
        (0, None, [1, 2, 2, 2]),
        (math.inf, status(504), [1, 2, 2, 4]),
        (math.inf, RATE_LIMIT, [1, 2, 4, 4]),
    ],
)
def test_commits_grow_while_quick_and_shrink_after_a_failure(
    hub, releases, push, small_commits, monkeypatch, quick, fault, sizes
):
    monkeypatch.setattr("episeal.remote.push_hub.MOST_IN_A_COMMIT", 4)
    monkeypatch.setattr("episeal.remote.push_hub.QUICK_COMMIT", quick)
    hub.fail("/commit/", fault, after=2)
    committed = re.findall(r"Committed (\d+)", push())  # the first is the marker
    assert list(map(int, committed[: len(sizes)])) == sizes
    assert hub.repositories["lab/set"].files("v3.0") == files_of(releases[1])


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_folder_that_is_too_full_for_the_hub_sends_nothing(hub, releases, push, monkeypatch, flags):
    monkeypatch.setattr("episeal.checks.hub.MOST_IN_A_FOLDER", 3)
    assert "the Hub allows at most 3" in push(*flags, status=2)
    assert not hub.requests


def test_a_licence_that_the_hub_refuses_sends_nothing(project, hub, push):
    write_recording("raw/a", cameras=())
    project.build(repo_id="lab/set", license="CC BY 4.0")
    for flags in ((), ("--dry-run",)):
        assert "license: cc-by-4.0" in push(*flags, status=2)
    assert not hub.repositories

    hub.licences.add("newer-than-our-list")
    for licence in ("cc-by-4.0", "newer-than-our-list"):
        release = project.build(repo_id="lab/set", license=licence)
        push()
        assert hub.repositories["lab/set"].files("v3.0") == files_of(release.root)


def test_a_killed_push_is_finished_by_the_next_and_lerobot_loads_it(project, hub, push, readers, tmp_path):
    write_recording("raw/a", lengths=(6, 6))
    old = project.build(repo_id="lab/set").root
    push()
    repo = hub.repositories["lab/set"]
    write_recording("raw/b", source=2, lengths=(2,) * 110, per_file=1)
    new = project.build().root

    reached, killed = threading.Event(), threading.Event()
    hub.fail("/commit/", lambda _answer: (reached.set(), killed.wait(60), (503, {}, b""))[-1], after=1)
    running = Running([sys.executable, "-m", "episeal", "push", "set"], project.root)
    running.until(reached.is_set)
    running.process.kill()
    running.finish(-signal.SIGKILL)
    killed.set()
    assert repo.files("main") not in (files_of(old), files_of(new))
    assert repo.files("v3.0") == files_of(old)

    push()
    assert repo.files("v3.0") == files_of(new)
    repo.commit({"main": b"is not what lerobot loads"})
    command = [
        readers / "lerobot/bin/python",
        CHECKOUT / "tests/integration/in_reader/read_from_hub.py",
        "lab/set",
        TOP,
    ]
    done = subprocess.run([*command, tmp_path / "download"], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    read = json.loads(done.stdout.splitlines()[-1])
    assert read["episodes"] == 112
    assert len(read["stamps"]) == 232
    assert [stamp[:3] for stamp in read["stamps"]] == read["states"]


def test_scores_are_pushed_only_under_the_name_that_lerobot_accepts(hub, project, push):
    scored()
    project.build(repo_id="lab/set", exports="lerobot")

    assert "Set `repo_id: lab/other`" in push("--to", "hf://datasets/lab/other", status=2)
    assert not hub.asked(WRITES)
    assert "opened as lab/set" in push("--export", "lerobot", "--to", "hf://datasets/lab/other")
    push()
    assert FILE in hub.repositories["lab/set"].files("v3.0")
