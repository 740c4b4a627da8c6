"""The review page's server: what it serves, what it refuses, and how it edits the sheet."""

import csv
import io
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from episeal.model.findings import UserError
from episeal.review import saving
from episeal.review.server import create_app
from episeal.review.workspace import Workspace
from episeal.storage.sheet import read_review
from motions import reach, write_motions
from project import snapshot
from recordings import STATE, TOP, read_episodes, read_stamp, write_recording
from rlds_files import write_rlds


class Page:
    def __init__(self):
        self.client = create_app(Workspace("set", None), "secret").test_client()

    def get(self, path, **keys):
        return self.client.get(path, query_string={"token": "secret"}, **keys)

    def of_release(self, path, **keys):
        return self.get(f"/releases/{self.get('/status').json['release']}/{path}", **keys)

    def edit(self, headers=None, **edits):
        edits = {"release": self.get("/status").json["release"]} | edits
        return self.client.post("/edits?token=secret", json=edits, headers=headers)


@pytest.fixture
def page(project):
    write_recording("raw/a", lengths=(8, 6), size=(32, 32))
    project.build()
    return Page()


def test_it_admits_only_its_token_host_and_origin_and_serves_only_the_releases_videos(project, page):
    video = f"videos/{TOP}/chunk-000/file-000.mp4"
    part = page.of_release(video, headers={"Range": "bytes=4-7", "Host": "localhost:9999"})
    assert (part.status_code, part.data) == (206, b"ftyp")
    for path in (
        "/",
        "/?token=secre",
        "/status?token=é",
        "/episodes",
        f"/releases/{project.release.root.name}/{video}",
    ):
        assert page.client.get(path).status_code == 403
    for host in ("example.org", "localhost.example.org:80", "127.0.0.1.example.org"):
        assert page.get("/", headers={"Host": host}).status_code == 403
    for origin in ("http://example.org", "null", "http://localhost:1"):
        assert page.edit({"Origin": origin}, cells={"a#0": {"decision": "drop"}}).status_code == 403
    for path in (
        "videos/../meta/info.json",
        "videos/%2e%2e/%2e%2e/%2e%2e/report.html",
        "episodes/2",
        "episodes/0/frames/0/0/9",
    ):
        assert page.of_release(path).status_code == 404
    assert page.get(f"/releases/000000000000/{video}").status_code == 400
    assert page.get("/status").json["cells"] == {}


def test_decisions_wait_for_a_build_and_touch_no_release_or_source(project, page):
    before = snapshot(project.results), snapshot(Path("raw"))
    status = page.edit(cells={"a#0": {"decision": "drop", "drop_reason": "dark"}, "a#1": {"label.ok": "yes"}}).json[
        "status"
    ]
    assert status["pending"] == ["a#0", "a#1"]
    assert "`review: set-review.csv`" in status["line"]
    assert (snapshot(project.results), snapshot(Path("raw"))) == before

    project.build(review="set-review.csv")

    status, columns = page.get("/status").json, page.get("/episodes").json["columns"]
    assert (status["pending"], status["line"]) == ([], None)
    assert columns["reason"] == ["", "the review sheet drops it: dark"]
    undone = page.edit(cells={"a#0": {"decision": "", "drop_reason": ""}}).json
    assert undone["before"] == {"a#0": {"decision": "drop", "drop_reason": "dark"}}
    assert undone["status"]["pending"] == ["a#0"]
    assert project.build().info["total_episodes"] == 2


@pytest.mark.parametrize(
    "cells",
    [
        {"a#0": {"decision": "perhaps"}},
        {"a#7": {"decision": "drop"}},
        {"a#0": {"notes": "x"}},
        {"a#0": {"set_split": "val"}},
    ],
)
def test_an_edit_that_a_build_would_refuse_is_not_saved(page, cells):
    assert page.edit(cells=cells).status_code == 400
    assert Path("set-review.csv").read_bytes() == saving.NEW_SHEET


@pytest.mark.parametrize(
    "keys",
    [
        {"trim": {"start": 0.1}},
        {"fps": 10, "trim": {"start": 0.1}},
        {"fps": 15, "derive": {"action": f"next({STATE})"}, "last_row": "drop"},
        {
            "fps": 10,
            "accept": "derive.before_rate",
            "sources": [{"path": "raw/a", "derive": {"action": f"next({STATE})"}, "last_row": "drop"}],
        },
        {"fps": 20, "resample": "nearest"},
    ],
)
def test_a_trim_is_exactly_that_of_the_next_release_also_twice(project, keys):
    write_recording("raw/a", lengths=[60], cameras=())
    Path("r.csv").write_bytes(saving.NEW_SHEET)
    frames = read_episodes(project.build(review="r.csv", **keys).root, STATE)[0][:, 2].tolist()
    page = Page()
    for first, last in ((2, len(frames) - 2), (4, 9), (0, 3)):
        assert page.of_release("episodes/0").json["source_rows"] == frames
        assert page.edit(ranges={"a#0": [first, last]}).status_code == 200
        wanted, frames = frames[first : last + 1], read_episodes(project.build().root, STATE)[0][:, 2].tolist()
        assert frames == wanted


def test_the_suspect_ranks_first_and_a_suggested_trim_keeps_the_motion(project):
    pairs = [reach(seed) for seed in range(4)]
    pairs[1] = tuple(np.vstack([one[:1]] * 30 + [one]) for one in pairs[1])
    pairs[2][0][40:43] = 0
    write_motions("raw/a", pairs)
    project.build()
    page = Page()
    assert np.argmax(page.get("/episodes").json["columns"]["suspicion"]) == 2
    assert page.of_release("episodes/2").json["warnings"][0]["frames"] == [40, 42]
    assert np.array_equal(np.frombuffer(page.of_release("episodes/3/values/0").data), pairs[3][0].T.ravel())
    assert page.edit(ranges={"a#1": None}).json["status"]["cells"] == {"a#1": {"keep_from": "24"}}


def test_served_frames_are_those_of_the_episodes_window(page):
    content, stamps = page.of_release("episodes/1/frames/0/4/6").data, []
    while content:
        (length,) = struct.unpack_from("<I", content)
        stamps.append(read_stamp(np.asarray(Image.open(io.BytesIO(content[4 : 4 + length])))))
        content = content[4 + length :]
    assert stamps == [[1, 1, 4, 0], [1, 1, 5, 0]]


def test_it_needs_a_release_and_a_sheet_outside_the_sources(project):
    write_recording("raw/a", cameras=())
    project.recipe()
    with pytest.raises(UserError, match="no release to review yet"):
        Page()
    project.build()
    project.recipe(review="raw/a/r.csv")
    with pytest.raises(UserError, match="is inside raw/a"):
        Page()
    assert not Path("raw/a/r.csv").exists()


TYPED = 'May review\r\nNotes;Episode ID;Keep\r\n"two\r\nlines";a#0 ; yes\r\n\r\n=SUM(A1);a#01;\r\nlast;a#2;no'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_rest_of_the_sheet_stays_as_it_was_saved(tmp_path, encoding):
    (path := tmp_path / "r.csv").symlink_to("real.csv")
    path.write_bytes(TYPED.encode(encoding))
    path.chmod(0o640)

    saving.save(path, {"a#1": {"decision": "drop"}}, ())
    assert path.read_bytes() == (TYPED.replace("a#01;", "a#01;drop") + "\r\n").encode(encoding)

    saving.save(path, {"a#5": {"label.n": "-1"}}, ())
    assert path.read_bytes().decode(encoding).endswith("=SUM(A1);a#01;drop;\r\nlast;a#2;no;\r\n;a#5;;-1\r\n")
    assert path.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640


def test_a_range_that_is_saved_to_an_early_copy_is_not_taken_for_a_copied_one(tmp_path):
    path = tmp_path / "r.csv"
    path.write_text("episode_id,source_episode,frames,keep_from,keep_to\na#0,0,10,0,9\na#1,1,10,0,9\n")
    saving.save(path, {"a#0": {"keep_from": "1", "keep_to": "10", "decision": "keep"}}, ())
    assert path.read_text().endswith("\na#1,1,10,0,9,\n")
    decisions = read_review(path, {"a"}).decisions["a"]
    assert {number: (row.keep_from, row.keep_to) for number, row in decisions.items()} == {0: (1, 10)}


def test_an_edit_made_while_it_saves_survives(tmp_path, monkeypatch):
    (path := tmp_path / "r.csv").write_text("episode_id,decision\n")
    typed = iter(["episode_id,decision\na#1,keep\n"])
    monkeypatch.setattr(saving.files, "flush", lambda _paths: [path.write_text(text) for text in typed])
    saving.save(path, {"a#0": {"decision": "drop"}}, ())
    assert path.read_text() == "episode_id,decision\na#1,keep\na#0,drop\n"
    assert [one.name for one in tmp_path.iterdir()] == ["r.csv"]


@given(st.text(st.sampled_from("=+-@'\" ,;\t\n#1aé<"), max_size=12), st.sampled_from(",;\t"))
def test_any_text_comes_back_and_is_no_formula(tmp_path_factory, text, separator):
    (path := tmp_path_factory.mktemp("sheet") / "r.csv").write_text(f"episode_id{separator}new_task\n")
    saving.save(path, {"a#0": {"new_task": text, "decision": "keep"}}, ())
    assert read_review(path, {"a"}).decisions["a"][0].task == " ".join(text.split())
    assert not re.match(r"[=@]|[+-]\D", list(csv.reader(path.read_text().splitlines(), delimiter=separator))[1][1])


def test_one_end_of_a_trim_leaves_the_other_and_a_lost_sheet_is_not_replaced(project):
    write_recording("raw/a", lengths=[60], cameras=())
    Path("r.csv").write_text("episode_id,keep_from,keep_to\na#0,10,30\n")
    project.build(review="r.csv")
    page = Page()
    page.edit(cells={"a#0": {"keep_from": ""}})
    assert page.edit(ranges={"a#0": [None, 10]}).json["status"]["cells"] == {"a#0": {"keep_to": "20"}}
    Path("r.csv").unlink()
    with pytest.raises(UserError, match="is missing"):
        Page()


def test_an_rlds_episode_is_trimmed_though_its_length_is_known_only_by_reading(project):
    write_rlds("raw/cubes")
    Path("r.csv").write_bytes(saving.NEW_SHEET)
    project.build(review="r.csv", sources=[{"path": "raw/cubes", "fps": 5}])
    assert Page().edit(ranges={"cubes#1": [1, 2]}).status_code == 200
    assert read_episodes(project.build().root, STATE)[1].tolist() == [[1, 1], [1, 2]]


def test_a_trim_counts_in_a_copy_of_the_episode_list_even_if_it_fits_the_length(project):
    write_recording("raw/a", lengths=[21], cameras=())
    Path("r.csv").write_bytes((project.build(fps=15).root / "provenance/episodes.csv").read_bytes())
    project.build(review="r.csv")
    before = Page().edit(ranges={"a#0": [None, 5]}).json["before"]
    assert project.build().info["total_frames"] == 6
    assert Page().edit(cells=before).json["status"]["cells"] == {}
    assert project.build().info["total_frames"] == 11
