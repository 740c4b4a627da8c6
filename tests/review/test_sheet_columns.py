"""Ranges, labels, reasons and splits from the review sheet, and `where`."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import damage
from episeal.convert.part import step_pattern
from episeal.model.findings import ProofError
from episeal.recipe.labels import kind_of, label_of
from episeal.transforms.rows import KeepRange
from motions import reach, write_motions
from raw_files import write_campaign
from recordings import DATA, EPISODES, STATE, assert_stamps_agree, read_episodes, write_recording
from remedies import paste, refusal, warnings

pytestmark = pytest.mark.integration


def sheet(project, *lines):
    Path("r.csv").write_text("\n".join(lines))
    project.dataset["review"] = "r.csv"


def source_frames(release):
    return [episode[:, 2].tolist() for episode in read_episodes(release.root, STATE)]


def shipped(release):
    return [row["episode_id"] for row in release.sheet if row["status"] == "included"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [range(3, 10), range(5), range(12)]),
        ({"trim": {"start": 4 / 30, "end": 1 / 30}}, [range(3, 10), range(4, 5), range(4, 11)]),
        ({"fps": 10}, [[3, 6, 9], [0, 3], [0, 3, 6, 9]]),
        ({"derive": {"action": f"next({STATE})"}, "last_row": "drop"}, [range(3, 9), range(4), range(11)]),
    ],
)
def test_a_range_counts_source_frames_and_replaces_that_end_of_a_trim(project, keys, expected):
    write_recording("raw/a", lengths=[12] * 3)
    sheet(project, "episode_id,keep_from,keep_to", "a#0,3,9.0", "a#1,,4")
    release = project.build(**keys)
    assert source_frames(release) == list(map(list, expected))
    assert len(assert_stamps_agree(release.root)) == 3


def test_a_range_that_is_cut_wrongly_is_caught(project, monkeypatch):
    write_recording("raw/a", cameras=())
    sheet(project, "episode_id,keep_to", "a#0,4")
    monkeypatch.setattr(KeepRange, "apply", lambda self, episode: self.with_rows(episode, range(4)))
    with pytest.raises(ProofError, match="its choice of rows"):
        project.build()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("0,12,", "keeps frame 12, and the source's last frame is 11"),
        ("5,4,", "row 2: `keep_from` is after `keep_to`"),
        ("-1,,", "`keep_from` is '-1'"),
        ("1.5,,", "`keep_from` is '1.5'"),
        (",,vall", "Write one of train, val"),
    ],
)
def test_a_cell_that_does_not_fit_is_refused_also_with_skip(project, cells, expected):
    write_recording("raw/a", cameras=())
    sheet(project, "episode_id,keep_from,keep_to,set_split", f"a#0,{cells}")
    assert expected in refusal(project, on_error="skip", splits={"train": 0.5, "val": 0.5})


@given(st.lists(st.integers(0, 3), max_size=150), st.integers(1, 4))
def test_the_source_rows_follow_from_their_pattern(steps, repeats):
    rows = np.cumsum([7, *steps * repeats])
    assert np.array_equal(np.resize(step_pattern(rows), len(rows) - 1), np.diff(rows))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["Yes", "n", "TRUE", "x", "0", "1.0", "FALSCH"], [True, False, True, True, False, True, False]),
        (["1", "-2.5", "0,5", "1e3"], [1, -2.5, 0.5, 1000]),
        (["007", "3"], ["007", "3"]),
        (["1,234", "3"], ["1,234", "3"]),
        (["yes", "maybe"], ["yes", "maybe"]),
    ],
)
def test_labels_are_read_as_people_type_them(cells, values):
    assert [label_of(cell, kind_of(cells)) for cell in cells] == values


LABELS = ("episode_id,Label.success,label.score,label.who", "a#0,yes,3,=ann", "a#1,no,1.5,bo", "a#2,,,bo")


def test_labels_reach_the_tables_and_convert_nothing(project):
    write_recording("raw/a", cameras=())
    project.build()
    before = project.conversions()
    sheet(project, *LABELS)

    release = project.build(exports=["lerobot-v2.1"])

    table = pq.read_table(release.root / EPISODES)
    assert table["label.success"].to_pylist() == [True, False, None, None]
    assert table["label.score"].to_pylist() == [3, 1.5, None, None]
    assert [row["label.who"] for row in release.sheet] == ["'=ann", "bo", "bo", ""]
    assert '"label.success": true' in (project.export("lerobot-v2.1").root / "meta/episodes.jsonl").read_text()
    assert project.conversions() == before


def test_a_formula_reads_a_label(project):
    write_recording("raw/a", cameras=(), lengths=[3] * 3)
    sheet(project, *LABELS)
    derive = {"next.success": {"value": "label.success and frame_index == frames - 1", "dtype": "bool"}}
    assert "would take `label.success` for false in a#2" in refusal(project, derive=derive)
    release = project.build(accept="review.unjudged")
    assert pq.read_table(release.root / DATA)["next.success"].to_pylist() == [False, False, True] + [False] * 6
    assert [one["episode"] for one in warnings(release, "review.blank_label")] == [2]

    release = paste(project, refusal(project, derive={"reward": "label.score"}), "where")
    assert [one[0] for one in read_episodes(release.root, "reward")] == [3, 1.5]


@pytest.mark.parametrize(
    ("where", "numbers"),
    [
        ("frames >= 10 and label.success", [0]),
        ("not label.success", [1, 2, 3]),
        ("label.success == false and 1 < label.score < 2", [1]),
        ("not label.score > 2", [1, 2, 3]),
        ("label.who in ['bo', 'cy'] or seconds > 0.45", [1, 2, 3]),
        ("'drawer' in task", [1, 3]),
        ("'pick the cube' in tasks and largest_jump > 0", [0, 2]),
    ],
)
def test_where_selects(project, where, numbers):
    write_recording("raw/a", cameras=())
    sheet(project, *LABELS)
    release = project.build(where=where)
    assert shipped(release) == [f"a#{number}" for number in numbers]
    assert all(row["reason"].startswith("the recipe's `where` needs") for row in release.sheet[len(numbers) :])


def test_where_selects_by_a_measure_on_a_source(project):
    state, action = reach(0)
    write_motions(
        "raw/a", [(state, action), (np.vstack([state[:1]] * 200 + [state]), np.vstack([action[:1]] * 200 + [action]))]
    )
    assert shipped(project.build(sources=[{"path": "raw/a", "where": "idle_share < 0.5"}])) == ["a#0"]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("label.sucess", "did you mean `label.success`"),
        ("label.who", "`label.who` is text because the sheet has '=ann' in row 2"),
        ("label.score", "Compare it with something"),
        ("task == cube", "Put text in quotes"),
        ("frames == '12'", "is text, where a number is needed"),
        ("task.lower() == 'x'", "a condition cannot hold"),
        ("frames = 3", "is not a valid formula"),
        ("not " * 500 + "frames", "nested"),
    ],
)
def test_a_mistake_in_where_shows_before_any_work(project, where, expected):
    write_recording("raw/a", cameras=())
    sheet(project, *LABELS)
    assert expected in refusal(project, where=where, before={"convert": lambda _: pytest.fail("too late")})


def test_a_fault_in_an_episode_that_a_label_leaves_out_does_no_harm(project):
    damage.set_cell(write_recording("raw/a", cameras=()) / DATA, 13, "action", [np.nan] * 3)
    sheet(project, *LABELS)
    assert shipped(project.build(where="label.success and frames > 1")) == ["a#0"]


def test_the_release_says_who_left_each_episode_out_and_why(project):
    write_recording("raw/a", cameras=())
    sheet(project, "episode_id,decision,drop_reason,label.n", 'a#0,drop,"dark, blurred",5', "a#2,,shaky,")
    release = project.build(sources=[{"path": "raw/a", "exclude_episodes": [1]}])
    dropped, excluded = release.sheet[2:]
    assert dropped["reason"] == "the review sheet drops it: dark, blurred"
    assert dropped["label.n"] == "5"
    assert excluded["reason"].startswith("the recipe's")
    assert "gives a#2 a `drop_reason`" in warnings(release, "source.unused_setting")[0]["message"]

    before = project.conversions()
    sheet(project, "episode_id,decision,drop_reason", "a#0,drop,too dark")
    assert project.build().sheet[2]["reason"] == "the review sheet drops it: too dark"
    assert project.conversions() == before


def splits_of(release):
    return {row["episode_id"]: row["split"] for row in release.sheet}


def test_rules_and_the_sheet_take_their_episodes_and_the_shares_move_no_other(project):
    for source, name in enumerate(("a", "b", "held")):
        write_recording(f"raw/{name}", source=source, cameras=(), lengths=[3] * 8)
    shares = {"train": 0.5, "val": 0.5}
    before = splits_of(project.build(splits=shares))
    sheet(project, "episode_id,set_split,keep_from", "held#0,Train,1", "a#1,,1")

    release = project.build(splits=shares | {"test": {"records": ["h*"]}, "probe": {"per_task": 2}})

    after = splits_of(release)
    assert [name for name in after if after[name] == "test"] == [f"held#{number}" for number in range(1, 8)]
    assert after.pop("held#0") == "train"
    probes = [row["tasks"] for row in release.sheet if row["split"] == "probe"]
    assert sorted(probes) == ["open the drawer"] * 2 + ["pick the cube"] * 2
    assert all(split in (before[name], "test", "probe") for name, split in after.items())


def test_a_split_that_only_the_sheet_fills_takes_all_looks(project):
    write_campaign(Path("raw/sim"))
    sheet(project, "episode_id,set_split", "sim/a/ep_0000#0,val")
    release = paste(project, refusal(project, drop_features=["observation.images.top"]), "splits")
    assert [row["record"] for row in release.sheet if row["split"] == "val"] == ["sim/a/ep_0000"] * 2


def test_a_record_in_two_splits_is_refused_and_a_copy_across_splits_is_named(project):
    shutil.copytree(write_motions("raw/a", [reach(0)]), "raw/b")
    assert "in both `x` and `y`" in refusal(project, splits={"x": {"records": "b"}, "y": {"records": "*"}})
    assert warnings(project.build(splits={"x": {"records": "b"}}), "split.near_duplicate")


def test_flags_add_up_as_numbers(project):
    write_recording("raw/a", cameras=())
    sheet(project, "episode_id,label.a,label.b", "a#0,yes,✔️", "a#1,yes,no")
    assert shipped(project.build(where="label.a + label.b >= 2")) == ["a#0"]
    sheet(project, "episode_id,label.a,label.b", "a#0,yes,✓", "a#1,yes,x")
    assert "may mean yes or no" in refusal(project, where="label.b")


def as_in_version_1(release):
    """The episode list, with the headings that it had when `keep_from` and `keep_to` described the release."""
    text = (release / "provenance/episodes.csv").read_text(encoding="utf-8-sig")
    return text.replace("first_source_frame,last_source_frame", "keep_from,keep_to")


@pytest.mark.parametrize("keys", [{}, {"fps": 20, "resample": "nearest"}])
def test_a_range_typed_into_a_copy_of_the_episode_list_takes_effect(project, keys):
    write_recording("raw/a", lengths=[30, 30], cameras=())
    first = project.build(**keys)
    headings, *rows = (first.root / "provenance/episodes.csv").read_text().splitlines()
    sheet(project, headings, *rows)
    assert project.build().root == first.root

    sheet(project, f"{headings},keep_from,keep_to", f"{rows[0]},6,18", rows[1])
    assert [row["first_source_frame"] for row in project.build().sheet] == ["6", "0"]


def test_an_early_copy_of_the_episode_list_trims_only_where_it_was_edited(project):
    write_recording("raw/a", lengths=[30, 30], cameras=())
    keys = {"derive": {"action": "next(observation.state)"}, "last_row": "drop", "trim": {"start": 0.1}}
    copy = as_in_version_1(project.build(**keys).root)
    sheet(project, *copy.replace(",3,28,", ",10,20,", 1).splitlines())
    assert [one["frames"] for one in project.build(**keys).manifest["episodes"]] == [10, 26]


def test_an_early_copy_of_the_episode_list_trims_nothing_under_resample(project):
    write_recording("raw/a", lengths=[30, 26], cameras=())
    keys = {"fps": 20, "resample": "nearest", "derive": {"action": "next(observation.state)"}, "last_row": "drop"}
    first = project.build(**keys).root
    sheet(project, *as_in_version_1(first).splitlines())
    assert project.build().root == first
    assert "the copied range of 2 rows" in project.said


def test_a_trim_does_not_hide_a_copy_in_another_split(project):
    shutil.copytree(write_recording("raw/a", lengths=[10], cameras=()), "raw/b")
    sheet(project, "episode_id,keep_from,set_split", "a#0,5,val")
    (leak,) = warnings(project.build(splits={"train": 1, "val": 0}, drop_duplicates=True), "split.near_duplicate")
    assert leak["message"].startswith("b#0 in `train` and a#0 in `val`")


@pytest.mark.parametrize("cells", ["TNF", "xyx"])
def test_letters_that_would_be_one_flag_stay_text(project, cells):
    write_recording("raw/a", lengths=[5, 6, 7], cameras=())
    sheet(project, "episode_id,label.mark", *(f"a#{number},{cell}" for number, cell in enumerate(cells)))
    assert [row["label.mark"] for row in project.build().sheet] == list(cells)
    assert "may be initials or axes" in refusal(project, where="label.mark")


def test_where_reads_the_labels_of_an_earlier_release(project):
    write_recording("raw/a", lengths=[5, 6], cameras=())
    sheet(project, "episode_id,label.good", "a#0,yes")
    shutil.copytree(project.build(where="label.good or frames > 5").root, "earlier")
    assert not warnings(project.release, "review.blank_label")
    assert shipped(project.build(sources=["earlier"], review=None, where="not label.good")) == ["earlier#1"]
    assert "gives `label.god`: did you mean `label.good`" in refusal(project, where="not label.god")
    sheet(project, "episode_id,label.good", "earlier#0,no", "earlier#1,yes")
    assert shipped(project.build(where="not label.good")) == ["earlier#0"]


@pytest.mark.parametrize("mark", ["yes", "1", "TRUE", "✓"])
def test_a_cross_beside_another_mark_for_yes_is_refused(project, mark):
    write_recording("raw/a", cameras=())
    sheet(project, "episode_id,label.success", f"a#0,{mark}", "a#1,X")
    assert f"has {mark!r} in row 2 and 'X' in row 3" in refusal(project)


def test_in_a_column_of_crosses_a_blank_means_no(project):
    write_recording("raw/a", cameras=(), lengths=[2, 2])
    sheet(project, "episode_id,label.success", "a#0,x")
    release = project.build(derive={"good": "label.success"})
    assert pq.read_table(release.root / DATA)["good"].to_pylist() == [1, 1, 0, 0]
