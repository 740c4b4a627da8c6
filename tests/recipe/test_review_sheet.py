"""Each decision takes effect, or is refused or named."""

import shutil
from pathlib import Path

import pytest

from episeal.model.findings import UserError
from episeal.storage.sheet import read_review
from raw_files import write_aloha
from recordings import write_recording

SHEET = 'episode_id,new_task,decision\na#0,"lift, then wave é",\na#1,,drop\n'


def read(tmp_path, content):
    (tmp_path / "r.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_review(tmp_path / "r.csv", {"a"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        SHEET,
        SHEET.replace("\n", "\r\n"),
        SHEET.replace("\n", "\r"),
        '"episode_id" , "new_task" , "decision"\n"a#0" , "lift, then wave é" ,\n"a#1" , , "drop" \n',
        'sep=;\nEpisode ID;Task;Keep;Notes\na#0;lift, then wave é;yes;"like\na#1"\n a#1 ;;FALSE;a 5" block\n;;;\n',
        "Review of May\t\n\nepisode_id\tdecision\tnew_task\na#0\tKeep\tlift,\u00a0then wave é\na#1\tDROP\n",
    ],
    ids=["plain", "crlf", "cr", "padded", "semicolons", "tabs"],
)
def test_it_reads_the_same_as_any_spreadsheet_saves_it(tmp_path, text, encoding):
    decisions = read(tmp_path, text.encode(encoding)).decisions["a"]
    assert {number: (one.task, one.keep is False) for number, one in decisions.items()} == {
        0: ("lift, then wave é", False),
        1: ("", True),
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (SHEET.encode("cp1252"), "Save the file as UTF-8"),
        ("id,task\na#0,x\n", "needs a row of headings"),
        (SHEET + "a#2,,maybe\nb#2,,drop\n", "row 4: the decision is 'maybe'.*\n.*row 5: there is no record `b`"),
        (SHEET + "2,,drop\n", "is not an id"),
        (SHEET + "a#1,,keep\n", "an earlier row gives different values"),
        ("episode_id,task\na#0,lift, then wave\n", "more cells than there are headings"),
        (SHEET + 'a#2,"lift,\na#3,,drop\n', "line 4: a quote is not closed"),
        (SHEET + 'a#2,"lift,\na#3,,drop\na#4,"wave, twice",\n', "line 4: a quote is not closed"),
        (SHEET + 'a#2,"lift,\na#3,,drop\na#4,wave",\n', "line 4: a quote is not closed"),
        ('decision,notes,episode_id\n,"dark,a#0\ndrop,,a#1\n,blurred",a#2\n', "line 2: a quote is not closed"),
        *(
            (SHEET.replace("decision", heading), "holds `drop`, and would be ignored. Name it `decision`")
            for heading in ("decison", "Decision (keep/drop)", "decisions", "keep?", "drop", "verdict", "")
        ),
        ("episode_id,keep?\na#0,no\n", "needs a row of headings.*new_task, decision"),
    ],
)
def test_an_unclear_sheet_is_refused(tmp_path, content, expected):
    with pytest.raises(UserError, match=expected):
        read(tmp_path, content)


def test_a_mistyped_heading_is_named_with_the_valid_ones(tmp_path):
    (note,) = read(tmp_path, SHEET.replace("new_task", "tsak")).notes
    assert "are ignored: tsak. episeal reads episode_id, new_task, decision," in note


def test_a_copy_of_the_releases_own_table_serves_and_its_other_columns_are_named(project):
    write_recording("raw/a", cameras=())
    heading, first, *rest = (project.build().root / "provenance/episodes.csv").read_text().splitlines()
    Path("r.csv").write_text("\n".join([f"{heading},decision", f"{first},drop", *rest]))

    assert project.build(review="r.csv").info["total_episodes"] == 3
    assert "columns of r.csv are ignored: record, source_episode, status" in project.said


def test_a_sheet_that_the_page_made_is_named_until_the_recipe_has_it(project):
    write_recording("raw/a", cameras=())
    Path("set-review.csv").write_text("episode_id,decision\na#1,drop\n")
    assert project.build().info["total_episodes"] == 4
    assert "add `review: set-review.csv`" in project.said

    assert project.build(review="set-review.csv").info["total_episodes"] == 3
    assert "is not read" not in project.said
    assert "a: the decisions on its episodes have changed" in project.said


@pytest.mark.parametrize("row", ["a#22,,drop", "a#22,,keep", "a#22,wave,"])
@pytest.mark.parametrize("is_built", [False, True])
def test_a_mistyped_episode_is_refused_also_with_skip(project, row, is_built):
    write_recording("raw/a", cameras=())
    write_recording("raw/b", cameras=(), source=2)
    if is_built:
        project.build()
    Path("r.csv").write_text(f"episode_id,new_task,decision\n{row}\n")
    hooks = {"convert": lambda _: pytest.fail("the planner knows this record's episodes")} if is_built else {}
    with pytest.raises(UserError, match=r"r\.csv, row 2: a has no episode 22"):
        project.build(review="r.csv", on_error="skip", before=hooks)


@pytest.mark.parametrize("is_encoded", [False, True])
@pytest.mark.parametrize(("rows", "shipped"), [("a#0,drop", []), ("b#0,drop", ["a"]), ("a#0,drop\nb#0,keep", ["b"])])
def test_dropping_an_episode_does_not_bring_back_its_copy(project, is_encoded, rows, shipped):
    if is_encoded:
        shutil.copy(write_aloha("raw/a.hdf5"), "raw/b.hdf5")
        write_aloha("raw/c.hdf5", 1)
    else:
        shutil.copytree(write_recording("raw/a", lengths=[6]), "raw/b")
        write_recording("raw/c", lengths=[6], source=2)
    Path("r.csv").write_text(f"episode_id,decision\n{rows}\n")
    source = {"path": "raw/*"} | ({"fps": 10, "task": "fold"} if is_encoded else {})

    release = project.build(sources=[source], drop_duplicates=True, review="r.csv")

    assert [episode["record"] for episode in release.manifest["episodes"]] == [*shipped, "c"]
    assert ("review.copy_dropped" in release.codes("warning")) == (not shipped)


def test_an_episode_with_other_pictures_is_no_copy_of_a_dropped_one(project):
    write_aloha("raw/a.hdf5")
    write_aloha("raw/b.hdf5", swapped=True)
    Path("r.csv").write_text("episode_id,decision\na#0,drop\n")
    release = project.build(sources=[{"path": "raw/*", "fps": 10, "task": "x"}], drop_duplicates=True, review="r.csv")
    assert [episode["record"] for episode in release.manifest["episodes"]] == ["b"]


def test_a_new_task_in_the_row_that_drops_does_not_bring_back_the_copy(project):
    shutil.copytree(write_recording("raw/a", lengths=[6, 7]), "raw/b")
    Path("r.csv").write_text("episode_id,new_task,decision\na#0,other words,drop\n")
    release = project.build(drop_duplicates=True, review="r.csv")
    assert [(episode["record"], episode["number"]) for episode in release.manifest["episodes"]] == [("a", 1)]


def test_a_note_of_several_lines_may_name_an_episode(tmp_path):
    sheet = read(tmp_path, 'episode_id,decision,notes\na#0,drop,"dark\nthe same as a#1, but worse"\n')
    assert list(sheet.decisions["a"]) == [0]
