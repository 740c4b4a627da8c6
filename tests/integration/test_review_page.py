"""`episeal review` in headless Chromium."""

import csv
import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from playwright.sync_api import expect, sync_playwright

from motions import write_pausing
from project import Running
from raw_files import actions, film, who, write_hdf5
from recordings import STATE, read_episodes, read_stamp, write_recording
from scenes import freeze_and_darken, swap, write_scene

MARKUP = "</select><img src=x onerror=\"document.title='run'\">"
PIXELS = """(place) => {
  const canvas = document.querySelectorAll("#cameras canvas")[place];
  return [canvas.height, [...canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data]];
}"""
# The stamp's episode and frame of the first camera, each time that the cursor moves.
WATCH = """() => {
  window.seen = [];
  const [detail, canvas] = [document.getElementById("detail"), document.querySelector("#cameras canvas")];
  const bit = (row, column) => canvas.getContext("2d").getImageData(
    (column + 0.5) * canvas.width / 8, (row + 0.5) * canvas.height / 4, 1, 1).data[1] > 128;
  const number = (row) => [0, 1, 2, 3, 4, 5, 6, 7].reduce((sum, column) => 2 * sum + bit(row, column), 0);
  new MutationObserver(() => seen.push([detail.dataset.shown, `a#${number(1)} ${number(2)}`]))
    .observe(detail, {attributeFilter: ["data-shown"]});
}"""
# At 10 fps, each seek ends with the video on the frame before the one that was asked for.
LAG = """() => {
  const { set } = Object.getOwnPropertyDescriptor(HTMLMediaElement.prototype, "currentTime");
  Object.defineProperty(HTMLMediaElement.prototype, "currentTime", {
    set(time) { set.call(this, time - 0.1); },
  });
}"""


@contextmanager
def reviewing(project):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    server = Running([sys.executable, "-m", "episeal", "review", "set"], project.root)
    try:
        address = server.until(lambda: re.search(r"http://\S+", server.said))[0]
        with sync_playwright() as playwright:
            page, problems = playwright.chromium.launch(executable_path=chromium).new_page(), []
            expect.set_options(timeout=30_000)
            page.on("pageerror", lambda error: problems.append(error))
            page.on(
                "request",
                lambda one: one.url.startswith((address.partition("?")[0], "data:")) or problems.append(one.url),
            )
            page.goto(address)
            page.wait_for_selector("#detail[data-shown]")
            page.select_option("#order", "position")
            yield page
            assert problems == []
            assert page.title() == "Review set"
    finally:
        server.process.terminate()
    assert "Traceback" not in server.said


def press(page, *keys, shows=None):
    for key in keys:
        page.keyboard.press(key)
    if shows:
        expect(page.locator("#detail")).to_have_attribute("data-shown", shows)


def wait_until_saved(page):
    expect(page.locator("#saving")).to_be_hidden()


def decisions():
    """The sheet's cells that are not blank, without the fingerprints."""
    with Path("r.csv").open(newline="") as file:
        rows = {row.pop("episode_id"): row for row in csv.DictReader(file)}
    cells = {name: {key: row[key] for key in row if row[key] and key != "fingerprint"} for name, row in rows.items()}
    return {name: row for name, row in cells.items() if row}


def picture(page, camera=0):
    height, pixels = page.evaluate(PIXELS, camera)
    return np.reshape(pixels, (height, -1, 4))[..., :3]


@pytest.mark.parametrize(
    "keys",
    [
        {"codec": "libsvtav1"},
        {"gop": 12, "options": {"preset": "medium", "bf": "3"}},
        {"codec": "libx265", "options": {"x265-params": "log-level=error:pools=none"}},
        {"storage": "image"},
    ],
    ids=["av1", "h264 with B-frames", "hevc", "embedded"],
)
def test_the_frame_shown_is_the_row_under_the_cursor(project, keys):
    write_recording("raw/a", lengths=(13, 40, 9), per_file=3, cameras=("observation.top", "observation.side"), **keys)
    project.build()
    with reviewing(project) as page:
        press(page, shows="a#0 0")
        for pressed, row in (("j", 0), ("ArrowRight", 1), ("Shift+ArrowRight", 11), ("End", 39), ("ArrowLeft", 38)):
            press(page, pressed, shows=f"a#1 {row}")
            assert [read_stamp(picture(page, camera)) for camera in (0, 1)] == [[1, 1, row, 0], [1, 1, row, 1]]
            assert page.locator(".plot", has_text="frame").locator(".first").inner_text() == str(row)
        plot = page.locator(".plot .track").first
        plot.click(position={"x": plot.bounding_box()["width"] * 20.5 / 40, "y": 10})
        press(page, shows="a#1 20")
        assert read_stamp(picture(page)) == [1, 1, 20, 0]

        page.evaluate(WATCH)
        press(page, "[", " ", shows="a#1 39")
        seen = page.evaluate("seen")
        assert len(seen) > 1
        assert [cursor for cursor, _ in seen] == [stamp for _, stamp in seen]


def test_a_video_that_lags_behind_its_seek_is_not_shown(project):
    write_recording("raw/a", fps=10, lengths=(13,), cameras=("observation.top",), codec="libsvtav1")
    project.build()
    with reviewing(project) as page:
        press(page, shows="a#0 0")
        page.evaluate(LAG)
        press(page, "End", shows="a#0 12")
        assert read_stamp(picture(page)) == [1, 0, 12, 0]


def test_depth_is_shown_in_each_of_its_forms(project):
    ramps = np.broadcast_to(500 + 1000 * np.arange(4)[:, None, None] + np.arange(64), (4, 64, 64)).astype(np.uint16)
    arrays = {"action": actions(0, 4), "state": who(1, 0, 4), "top": film(1, 0, 4), "a_depth": ramps, "b_depth": ramps}
    write_hdf5("raw/a.h5", arrays)
    project.build(sources=[{"path": "raw/*", "fps": 10, "task": "look"}], depth={"a_depth": "mm"})
    with reviewing(project) as page:
        places = [place for place, name in enumerate(page.locator("figcaption").all_inner_texts()) if "depth" in name]
        press(page, shows="a#0 0")
        near = [picture(page, place)[..., 1].mean() for place in places]
        press(page, "End", shows="a#0 3")
        assert len(places) == 2
        assert all(green > picture(page, place)[..., 1].mean() + 100 for place, green in zip(places, near, strict=True))


def test_decisions_by_keyboard_and_mouse_reach_the_next_release(project):
    write_recording("raw/a", lengths=[12] * 5, tasks=[MARKUP], cameras=())
    Path("r.csv").write_text("episode_id,decision,notes\n")
    project.build(review="r.csv")
    with reviewing(project) as page:
        assert page.inner_text("#task") == MARKUP
        press(page, "d")
        page.keyboard.type("=too dark")
        press(page, "Enter", shows="a#1 0")
        press(page, "y", shows="a#2 0")
        expect(page.locator("#pending")).to_contain_text("2 decisions not in this release. To build them: episeal run")
        with Path("r.csv").open("a") as file:
            file.write("a#4,drop,typed in a spreadsheet\n")
        for place in (2, 3):
            page.locator(".row input").nth(place).click()
        page.fill("#label-name", "success")
        page.click("#label-yes")
        page.fill("#new-task", "wave, twice")
        press(page, "Enter", "Escape", "y", "u")
        wait_until_saved(page)
        expect(page.locator("#pending")).to_contain_text("5 decisions")
        expect(page.locator(".row").nth(2)).not_to_contain_text("keep")
        press(page, "0", "u", "u", "r")
        page.keyboard.type("wave, twice")
        press(page, "Enter")
        wait_until_saved(page)
        expect(page.locator(".row").nth(3)).to_contain_text("wave, twice")

        rows = {row["episode_id"]: row for row in project.build().sheet}

        assert rows["a#0"]["reason"] == "the review sheet drops it: =too dark"
        assert rows["a#4"]["status"] == "filtered"
        assert [rows[name]["label.success"] for name in ("a#1", "a#2", "a#3")] == ["", "True", "True"]
        assert [rows[name]["tasks"] for name in ("a#2", "a#3")] == [MARKUP, "wave, twice"]
        assert "'=too dark" in Path("r.csv").read_text()
        assert "typed in a spreadsheet" in Path("r.csv").read_text()
        expect(page.locator("#pending")).to_contain_text("Up to date")
        page.select_option("#by-decision", "absent")
        expect(page.locator("#absent")).to_contain_text("=too dark")
        press(page, "c")
        expect(page.locator("#pending")).to_contain_text("1 decision")


def test_the_page_shows_a_save_that_is_under_way_and_one_that_failed(project):
    write_recording("raw/a", lengths=[12] * 3, cameras=())
    Path("r.csv").write_text("episode_id,decision\n")
    project.build(review="r.csv")
    with reviewing(project) as page:
        held = []
        page.route("**/edits?*", lambda route: held.append(route))
        with page.expect_request("**/edits?*"):
            press(page, "y")
        expect(page.locator("#saving")).to_be_visible()
        held[0].abort()
        page.unroute("**/edits?*")
        press(page, "y")
        wait_until_saved(page)

        expect(page.locator("#unsaved")).to_contain_text("Not saved for a#0")
        assert decisions() == {"a#1": {"decision": "keep"}}


@pytest.mark.exhaustive
def test_a_trim_of_real_recordings_is_exactly_that_of_the_next_release(project, data):
    Path("r.csv").write_text("episode_id,decision\n")
    before = read_episodes(
        project.build(sources=[str(data / "real/cr5-lab")], review="r.csv", trim={"start": 0.5}).root, STATE
    )
    with reviewing(project) as page:
        press(page, shows="cr5-lab#0 0")
        press(page, "Shift+ArrowRight", "i", "End", "Shift+ArrowLeft", "o", shows=f"cr5-lab#0 {len(before[0]) - 11}")
        press(page, "Home", "Shift+ArrowRight", shows="cr5-lab#0 10")
        seen = picture(page)
        press(page, "j", shows="cr5-lab#1 0")
        drag(page, page.locator("#handle-out"), 30, len(before[1]))
        wait_until_saved(page)
        expect(page.locator("#pending")).to_contain_text("2 decisions")

        after = read_episodes(project.build().root, STATE)

        assert np.array_equal(after[0], before[0][10:-10])
        assert np.array_equal(after[1], before[1][:31])
        expect(page.locator("#pending")).to_contain_text("Up to date")
        press(page, "k", shows="cr5-lab#0 0")
        assert np.array_equal(picture(page), seen)


@contextmanager
def reviewing_four(project, **recording):
    write_recording("raw/a", lengths=[12] * 4, cameras=(), **recording)
    Path("r.csv").write_text("episode_id,decision\n")
    project.build(review="r.csv")
    with reviewing(project) as page:
        press(page, shows="a#0 0")
        yield page


def saved(page):
    wait_until_saved(page)
    return decisions()


def test_drop_and_its_reason_reach_the_episode_that_was_shown(project):
    with reviewing_four(project) as page:
        assert "Reasons are published" in page.inner_text("#decide")
        assert "Labels are published" in page.inner_text("#decide")
        page.click("#drop")
        page.keyboard.type("dirty lens, you cut it")
        press(page, "Enter", shows="a#1 0")
        expected = {"a#0": {"decision": "drop", "drop_reason": "dirty lens, you cut it"}}
        assert saved(page) == expected

        page.dblclick("#drop")
        page.keyboard.type("dark")
        page.locator(".row b").nth(2).click()
        press(page, shows="a#2 0")
        expected["a#1"] = {"decision": "drop", "drop_reason": "dark"}
        assert saved(page) == expected

        page.fill("#reason", "typed first")
        page.dblclick("#drop")
        page.keyboard.type(", dirty")
        press(page, "Enter", shows="a#3 0")
        expected["a#2"] = {"decision": "drop", "drop_reason": "typed first, dirty"}
        assert saved(page) == expected

        fingerprints = {row["episode_id"]: row["fingerprint"] for row in project.release.sheet}
        assert f"a#2,drop,{fingerprints['a#2']}," in Path("r.csv").read_text()


def test_a_reason_that_was_not_entered_goes_to_no_other_episode(project):
    with reviewing_four(project) as page:
        page.fill("#reason", "about the first")
        page.locator(".row b").nth(1).click()
        press(page, "d", "Enter", shows="a#2 0")
        page.dblclick("#keep")
        assert saved(page) == {"a#1": {"decision": "drop"}, "a#2": {"decision": "keep"}}


def test_letters_typed_into_a_menu_decide_nothing(project):
    with reviewing_four(project) as page:
        for menu, word in (("#by-decision", "undecided y"), ("#order", "shortest y"), ("#speed", "1y")):
            page.focus(menu)
            page.keyboard.type(word.replace(" ", ""))
        assert page.input_value("#by-decision") == "none"
        assert saved(page) == {}


def test_undo_says_what_it_undid_and_spares_a_newer_edit(project):
    with reviewing_four(project) as page:
        press(page, "y", "y", shows="a#2 0")
        wait_until_saved(page)
        Path("r.csv").write_text(Path("r.csv").read_text().replace("a#1,keep", "a#1,drop"))

        press(page, "u")
        expect(page.locator("#unsaved")).to_contain_text("decision of a#1 has since been changed to 'drop'")
        press(page, "u")

        expect(page.locator("#told")).to_have_text("Undid decision: keep for a#0.")
        assert saved(page) == {"a#1": {"decision": "drop"}}


def test_rewording_neither_merges_tasks_unasked_nor_erases_one(project):
    with reviewing_four(project) as page:
        press(page, "r", "End", "s", "Enter")
        expected = {"a#0": {"new_task": "pick the cubes"}}
        assert saved(page) == expected
        press(page, "r", "Backspace", "Enter", "r", " ", "Enter", "j", "r", "Enter", shows="a#1 0")
        assert saved(page) == expected

        questions = []
        page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
        press(page, "a", "r")
        assert page.input_value("#new-task") == ""
        press(page, "w", "Enter")
        assert saved(page) == expected
        assert "replaces 3 different tasks" in questions[0]

        page.once("dialog", lambda dialog: dialog.accept())
        press(page, "r", "w", "Enter")
        assert saved(page) == {f"a#{number}": {"new_task": "w"} for number in range(4)}


def test_a_reason_is_void_if_a_build_puts_another_take_under_it(project):
    with reviewing_four(project) as page:
        press(page, "d")
        page.keyboard.type("dirty")
        shutil.rmtree("raw/a")
        write_recording("raw/a", source=2, lengths=[12] * 4, cameras=())
        expect(page.locator("#release")).to_have_text(project.build().root.name)
        expect(page.locator("#reason")).to_have_value("")
        page.keyboard.type(" dy lens")
        press(page, "Enter")
        assert saved(page) == {}


def test_camera_faults_rank_first_and_are_marked_on_the_timeline(project):
    def harm(number, pictures):
        (swap if number == 3 else freeze_and_darken)(number, pictures)

    write_scene("raw/a", episodes=5, harm=harm)
    project.build(check={"video": "full"})
    with reviewing(project) as page:
        names = page.locator(".row b")
        page.select_option("#order", "-suspicion")
        assert set(names.all_inner_texts()[:3]) == {"a#1", "a#2", "a#3"}
        for order, first in (("-camera_swapped", "a#3"), ("-frozen_share", "a#1"), ("-dark_share", "a#2")):
            page.select_option("#order", order)
            expect(names.first).to_have_text(first)
        names.first.click()
        press(page, shows="a#2 0")
        expect(page.locator("#measures")).to_contain_text("dark 25%")
        timeline = page.locator("#timeline").bounding_box()
        mark = page.locator('#marks [data-code="quality.black"]').bounding_box()
        shares = np.array([mark["x"] - timeline["x"], mark["width"]]) / timeline["width"]
        assert shares == pytest.approx([0.5, 0.25], abs=0.01)
        press(page, "w", shows="a#2 30")
        assert picture(page, 1).max() < 16


def drag(page, grip, row, frames):
    box = page.locator("#timeline").bounding_box()
    grip.hover()
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * (row + 0.5) / frames, box["y"] + 5)
    page.mouse.up()


def released_subtasks(release):
    """For each episode, its sentences by the source frame that their first row holds."""
    rows = pq.read_table(release.root / "data").to_pylist()
    episodes = {}
    for row in rows:
        starting = [entry["content"] for entry in row["language_persistent"] if entry["timestamp"] == row["timestamp"]]
        own = episodes.setdefault(row["episode_index"], {})
        if starting:
            (own[row[STATE][2]],) = starting
    return list(episodes.values())


def test_subtasks_start_at_the_frames_seen_despite_a_trim_cut_pauses_and_a_lower_rate(project):
    write_pausing("raw/a", episodes=2, tasks=["tidy up"], cameras=("observation.top",))
    Path("r.csv").write_text("episode_id,decision\n")
    trim = {"start": 0.2, "idle": "action", "below": 0.01, "margin": 0.1, "pauses": 0.5}
    frames = len(read_episodes(project.build(review="r.csv", fps=15, trim=trim).root, STATE)[0])
    with reviewing(project) as page:

        def seen():
            return read_stamp(picture(page))[2]

        sentences = page.locator(".subtask .sentence")
        press(page, shows="a#0 0")
        expect(page.locator(".seam")).to_have_count(2)
        press(page, "m")
        page.keyboard.type("reach the cube")
        press(page, "Enter")
        first = {seen(): "reach the cube"}
        press(page, "g", "m", shows="a#0 16")
        page.keyboard.type(MARKUP)
        press(page, "Enter")
        first[seen()] = MARKUP
        expect(sentences).to_have_text(["reach the cube", MARKUP])
        assert list(first) == [6, 61]

        press(page, "j", shows="a#1 0")
        press(page, "m", "Enter")
        expect(sentences).to_have_text(["reach the cube"])
        page.locator("#gripper button").last.click()
        page.keyboard.type("re")
        expect(page.locator("#sentence")).to_have_value("reach the cube")
        page.keyboard.type("lease")
        press(page, "Enter")
        expect(sentences).to_have_text(["reach the cube", "release"])
        drag(page, page.locator(".grip").last, 12, frames)
        press(page, shows="a#1 12")
        second = {6: "reach the cube", seen(): "release"}
        wait_until_saved(page)
        press(page, "Delete")
        expect(sentences).to_have_text(["reach the cube"])
        press(page, "u")
        expect(page.locator("#caption")).to_have_text("release")
        assert saved(page)["a#1"] == {"subtasks": "6: reach the cube\n53: release"}

        release = project.build()

        assert released_subtasks(release) == [first, second]


def test_a_sources_subtasks_and_the_pauses_to_come_are_shown_and_edited(project):
    write_pausing("raw/a")
    Path("r.csv").write_text('episode_id,subtasks\na#0,"0: reach\n60: grasp"\n')
    shutil.copytree(project.build(review="r.csv").root, "marked")
    Path("r.csv").write_text("episode_id,decision\n")
    project.build(sources=["marked"], trim={"start": 0.2})
    with reviewing(project) as page:
        expect(page.locator(".subtask.of-source .sentence")).to_have_text(["reach", "grasp"])
        project.recipe(trim={"start": 0.2, "idle": "action", "below": 0.01, "pauses": 0.5})
        expect(page.locator(".pause")).to_have_count(2)
        page.locator(".subtask").last.dblclick()
        page.keyboard.type("lift")
        press(page, "Enter")
        wait_until_saved(page)
        assert released_subtasks(project.build()) == [{6: "reach", 60: "lift"}]


def test_the_page_keeps_its_place_and_shows_nothing_misleading(project):
    write_recording("raw/a", lengths=[12, 14, 12, 3])
    Path("r.csv").write_text("episode_id,decision,keep_to\na#2,drop,\n")
    project.build(review="r.csv", where="frames > 3")
    with reviewing(project) as page:
        rows = page.locator(".row")
        press(page, shows="a#0 0")
        held = []
        page.route("**/episodes/1?*", lambda route: held.append(route))
        with page.expect_request("**/episodes/1?*"):
            press(page, "j")
        expect(page.locator("#title")).to_have_text("a#1")
        assert not picture(page).any()
        held[0].continue_()
        page.unroute("**/episodes/1?*")
        press(page, shows="a#1 0")

        for control in ("#keep", "#speed"):
            press(page, "Escape", "Home", shows="a#1 0")
            page.focus(control)
            press(page, " ", shows="a#1 13")
        assert saved(page) == {"a#2": {"decision": "drop"}}

        rows.nth(0).locator("input").click()
        expect(page.locator("#target")).to_have_text("1 ticked episode")
        press(page, "ArrowLeft", "o")
        expect(page.locator("#told")).to_have_text("Saved keep_to: 12 for a#1.")
        page.fill("#label-name", "the_gripper_slipped_at_least_once")
        assert page.locator("#label-name").evaluate("field => field.scrollWidth <= field.clientWidth")
        press(page, "Escape")

        Path("r.csv").write_text("episode_id,decision,keep_to\na#2,,\na#3,keep,\na#0,,12\n")
        expect(page.locator("#pending")).to_have_text("Not ready to build")
        expect(rows.nth(0)).to_contain_text("stops the build")
        expect(rows.nth(2)).to_contain_text("restored")
        expect(rows.nth(3)).to_contain_text("left out")
        expect(rows.nth(3).locator("code")).to_have_text("where")
        assert "`" not in page.inner_text("body")

        page.select_option("#by-decision", "none")
        press(page, "j", shows="a#1 0")
        press(page, "Shift+ArrowRight", shows="a#1 10")
        page.reload()
        press(page, shows="a#1 10")
        expect(rows).to_have_count(2)
