"""lerobot's language columns follow new tasks, camera names, rates and trims."""

import pyarrow as pa
import pytest

import damage
from episeal.model.findings import UserError
from recordings import TOP, WRIST, read_items, write_recording


def entry(content, style, camera=None, **time):
    return {"role": "user", "content": content, "style": style, **time, "camera": camera, "tool_calls": None}


PERSISTENT = [
    entry("lift the cube", "task_aug", timestamp=0.0),
    *(
        entry(text, "subtask", timestamp=time)
        for text, time in [("wait", 0.0), ("reach", 0.2), ("grasp", 0.5), ("rest", 1.0)]
    ),
]
EVENTS = {1: entry("early", "interjection"), 4: entry("where is it?", "vqa", WRIST), 7: entry("stop", "interjection")}


@pytest.fixture
def build(project):
    root = write_recording("raw/a", fps=10, lengths=[12], cameras=(TOP, WRIST), size=(32, 32))
    events = [[EVENTS[row]] if row in EVENTS else [] for row in range(12)]
    for name, cells in {"language_persistent": [PERSISTENT] * 12, "language_events": events}.items():
        damage.change_table(root, lambda table, name=name, cells=cells: table.append_column(name, pa.array(cells)))
        damage.set_feature(root, name, dtype="language", shape=[1], names=None)

    def built(source=None, **keys):
        release = project.build(sources=[{"path": "raw/a"} | (source or {})], **keys)
        items = read_items(release.root)
        assert all(item["language_persistent"] == items[0]["language_persistent"] for item in items)
        return (
            {one["content"]: round(one["timestamp"], 6) for one in items[0]["language_persistent"]},
            {row: (one["content"], one["camera"]) for row, item in enumerate(items) for one in item["language_events"]},
            {code for code in release.codes("warning") if code.startswith("language.")},
        )

    return built


@pytest.mark.parametrize("source", [{"task": "wave"}, {"relabel": {0: "wave"}}, {"tasks": {"pick the cube": "wave"}}])
def test_a_new_task_takes_the_old_ones_rephrasings_away(build, source):
    persistent, _, warnings = build(source)
    assert (list(persistent), warnings) == (["wait", "reach", "grasp", "rest"], {"language.left_out"})


def test_a_question_follows_its_camera(build):
    assert build({"rename": {WRIST: "hand"}}, rename={"hand": "palm"})[1][4] == ("where is it?", "palm")


@pytest.mark.parametrize("keys", [{"drop_features": [WRIST]}, {"flip": {WRIST: "both"}}])
def test_a_question_about_pictures_that_are_gone_goes_too(build, keys):
    _, events, warnings = build(**keys)
    assert (list(events), warnings) == ([1, 7], {"language.left_out"})


def test_a_question_goes_with_its_delayed_picture(build):
    _, events, _ = build({"rename": {WRIST: "hand"}}, delay={"hand": 0.2})
    assert events == {1: ("early", None), 2: ("where is it?", "hand"), 7: ("stop", None)}


def test_a_lower_rate_moves_events_to_the_nearest_row(build):
    persistent, events, warnings = build(fps=5)
    assert events == {0: ("early", None), 2: ("where is it?", WRIST), 3: ("stop", None)}
    assert persistent["grasp"] == 0.6
    assert not warnings


def test_a_question_is_put_on_another_image_only_if_that_is_accepted(build):
    with pytest.raises(UserError, match=r"accept: \[language.moved\]"):
        build(fps=3, resample="nearest")
    _, events, warnings = build(fps=3, resample="nearest", accept=["language.moved"])
    assert events[1] == ("where is it?", WRIST)
    assert "language.moved" in warnings


def test_trimming_keeps_times_right(build):
    persistent, events, warnings = build(trim={"start": 0.3, "end": 0.2})
    assert persistent == {"lift the cube": 0, "reach": 0, "grasp": 0.2}
    assert events == {1: ("where is it?", WRIST), 4: ("stop", None)}
    assert warnings == {"language.left_out"}


@pytest.mark.usefixtures("build")
def test_an_episode_with_language_can_be_excluded(project):
    write_recording("raw/b", source=2, fps=10, lengths=[12], cameras=(TOP, WRIST), size=(32, 32))
    release = project.build(sources=[{"path": "raw/a", "exclude_episodes": [0], "task": "wave"}, "raw/b"])
    assert release.info["total_episodes"] == 1
