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
from episeal.review.grippers import gripper_moves
from episeal.review.server import create_app
from episeal.review.workspace import Workspace
from episeal.storage.sheet import read_review
from motions import reach, write_motions, write_pausing
from project import blocks, snapshot
from raw_files import actions, who, write_hdf5
from recordings import STATE, TOP, read_episodes, read_stamp, write_recording
from rlds_files import write_rlds

pytestmark = pytest.mark.integration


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


def test_a_row_that_the_build_refuses_is_reported_in_the_builds_words(project):
    write_recording("raw/a", lengths=[20, 20], cameras=())
    Path("r.csv").write_bytes(saving.NEW_SHEET)
    project.build(review="r.csv", fps=15, trim={"end": 0.2})
    page = Page()
    headings = "episode_id,keep_to,decision,subtasks\n"
    for row, cause in {
        "a#1,20,,": "keeps frame 20, and the source's last frame is 19",
        "a#2,,keep,": "r.csv, row 2: a has no episode 2",
        "b#0,,keep,": "r.csv, row 2: there is no record `b`",
    }.items():
        Path("r.csv").write_text(headings + row)
        status = page.get("/status").json
        assert cause in status["problem"]
        assert status["refused"] == [row[:3]]
        with pytest.raises(UserError, match=cause):
            project.build()
    Path("r.csv").write_text(headings + "a#0,,,20: late")
    assert "`subtasks` has frame 20" in page.get("/status").json["problem"]
    Path("r.csv").write_text(headings + "a#0,19,,19: last\na#1,20,drop,")
    assert page.get("/status").json["problem"] is None


def test_the_suggested_trim_leaves_the_sheets_own_ends(project):
    still = [tuple(np.vstack([one[:1]] * 30 + [one] + [one[-1:]] * 30) for one in reach(seed, 30)) for seed in range(3)]
    write_motions("raw/a", still)
    Path("r.csv").write_bytes(saving.NEW_SHEET)
    project.build(review="r.csv")
    page = Page()
    page.edit(ranges={"a#0": [5, None], "a#1": [80, None]})
    answer = page.edit(ranges=dict.fromkeys(["a#0", "a#1", "a#2"])).json
    assert answer["spared"] == ["a#0", "a#1"]
    assert answer["status"]["cells"] == {
        "a#0": {"keep_from": "5", "keep_to": "65"},
        "a#1": {"keep_from": "80"},
        "a#2": {"keep_from": "24", "keep_to": "65"},
    }


def test_it_finds_the_recipe_of_a_project_that_uses_the_workflow_as_a_module(project, page):
    recipe = Path("config/config.yaml")
    recipe.write_text(recipe.read_text() + "epochs: 3\n")
    with pytest.raises(UserError, match="unknown key `epochs`"):
        Page()
    Path("Snakefile").write_text(blocks("docs/own-rules.md", "python")[0])
    assert Page().get("/status").json["command"] == "snakemake --cores all"
    recipe.rename("own.yaml")
    status = Page().edit(cells={"a#0": {"decision": "drop"}}).json["status"]
    assert (status["pending"], status["problem"]) == (["a#0"], None)
    with pytest.raises(UserError, match="no build of `other`"):
        Workspace("other", None)


def test_a_gripper_moves_when_it_travels_and_not_when_it_jitters():
    jitter = np.random.default_rng(0).normal(0, 0.5, 40)
    stopped_by_an_object = np.repeat([100, 60, 100, 0], 10)
    assert list(gripper_moves(stopped_by_an_object + jitter, 100)) == [(10, False), (20, True), (30, False)]
    assert list(gripper_moves(100 + jitter, 100)) == []


def test_the_report_lists_a_tolerated_fault_apart_from_what_stopped_the_build(project):
    state = np.ones((24, 5), np.float32)
    state[3] = np.nan
    write_recording("raw/a", lengths=[12, 12], cameras=(), extra={STATE: state})
    Path("r.csv").write_text("episode_id,keep_to\na#1,12\n")
    with pytest.raises(UserError, match="keeps frame 12"):
        project.build(review="r.csv", on_error="skip")
    stopping, tolerated = project.report.split('<section id="tolerated">')
    assert re.findall(r"<summary><code>(.*?)</code>", stopping) == ["review.range"]
    assert "a, episode 0" in tolerated
    assert "<dd>1</dd><dt>fault</dt>" in stopping
    assert "`" not in project.report.partition("<script>")[0]


PAUSES = {"idle": "action", "below": 0.01, "margin": 0.1, "pauses": 0.5}


@pytest.mark.parametrize("keys", [{}, {"fps": 15, "derive": {"next_state": f"next({STATE})"}, "last_row": "drop"}])
def test_the_pauses_shown_are_those_cut_and_a_trim_beside_a_cut_brings_none_back(project, keys):
    write_pausing("raw/a")
    Path("r.csv").write_bytes(saving.NEW_SHEET)
    project.build(review="r.csv")
    page = Page()
    project.recipe(trim=PAUSES, **keys)
    page.get("/status")
    assert page.of_release("episodes/0").json["pauses"] == [[24, 46], [74, 96]]

    def built():
        return read_episodes(project.build().root, STATE)[0][:, 2].tolist()

    frames, detail = built(), page.of_release("episodes/0").json
    assert (detail["source_rows"], detail["pauses"]) == (frames, [])
    assert not {*range(24, 47), *range(74, 97)} & {*frames}
    first, second = detail["cuts"]
    page.edit(ranges={"a#0": [first - 2, second + 1]})
    assert built() == frames[first:second]


def test_a_sources_subtasks_are_given_by_their_own_frames_also_where_those_are_cut(project):
    write_hdf5("raw/a.h5", {"action": actions(0, 20), "state": who(1, 0, 20)})
    Path("raw/steps.txt").write_text("1: reach\n2: grasp\n9: lift")
    source = {"path": "raw/a.h5", "fps": 10, "task": "tidy up", "subtasks": {"file": "steps.txt"}}
    project.build(sources=[source], trim={"start": 0.4}, fps=5)
    assert Page().of_release("episodes/0").json["source_subtasks"] == [[1, "reach"], [2, "grasp"], [9, "lift"]]


def test_an_unnamed_gripper_of_a_real_recording_is_found(project, data):
    release = project.build(sources=[str(data / "real/bridge-v30")])
    changes = np.flatnonzero(np.diff(read_episodes(release.root, "action")[0][:, 6])) + 1
    assert len(changes)
    assert [row for row, _, _ in Page().of_release("episodes/0").json["gripper_moves"]] == changes.tolist()
