import re

import pytest

import damage
from episeal.model.findings import UserError
from recordings import DATA, write_recording, write_tasks

MARKUP = "</table><script>document.title='run'</script><img src=x onerror=alert(1)> [a](b) | *c*"


def test_a_task_stays_text_in_the_sheet_the_card_and_the_report(project):
    write_recording("raw/=cmd", tasks=(MARKUP, ' =SUM(A1), "quoted"\nsecond line'))

    release = project.build()

    assert [row["tasks"] for row in release.sheet[:2]] == [MARKUP, '\' =SUM(A1), "quoted"\nsecond line']
    assert release.sheet[0]["record"] == "'=cmd"
    card, page = (release.root / "README.md").read_text(), (project.results / "report.html").read_text()
    assert not any(markup in card for markup in ("<script", "<img", "[a]", "*c*", "\nsecond line"))
    assert "<script>document" not in page
    assert "&lt;script&gt;document" in page


def test_hours_and_episodes_are_given_by_task_record_robot_and_split(project):
    damage.set_info(write_recording("raw/a", cameras=(), fps=1, lengths=(36, 72, 36)), robot_type="left")
    damage.set_info(write_recording("raw/b", source=2, cameras=(), fps=1, lengths=(360,)), robot_type="left")
    damage.set_cell(project.root / "raw/a" / DATA, 0, "task_index", 1)
    damage.change_table(project.root / "raw/a", lambda table: table.drop_columns("tasks"), "meta/episodes/*/*")

    card = (project.build(splits={"val": {"records": "b"}}).root / "README.md").read_text()

    rows = [
        ("pick the cube", "0.120", 3, 431),
        ("open the drawer", "0.0203", 2, 73),
        ("b", "0.100", 1, 360),
        ("a", "0.0400", 3, 144),
        ("left", "0.140", 4, 504),
        ("val", "0.100", 1, 360),
        ("train", "0.0400", 3, 144),
    ]
    assert re.findall(r"^\| (.+) \| (0\.\d+) \| (\d+) \| (\d+) \|$", card, re.MULTILINE) == [
        tuple(map(str, row)) for row in rows
    ]
    assert all("<td>" + '<td class="n">'.join(map(str, row)) in project.report for row in rows)
    assert all("counts for each of its tasks" in text for text in (card, project.report))


def test_the_card_sums_up_the_tasks_that_it_has_no_room_for(project):
    write_recording("raw/a", cameras=(), fps=1, lengths=[3] * 32, tasks=[f"lift {n}" for n in range(32)], per_file=32)
    card = (project.build().root / "README.md").read_text()
    assert card.count("| lift ") == 20
    assert "| *12 other tasks* | 0.0100 |" in card


def test_changes_since_the_previous_release_are_counted(project):
    write_recording("raw/b", source=2, cameras=(), tasks=["lift"])
    write_recording("raw/c", source=3, cameras=(), lengths=[5])
    project.build()
    write_recording("raw/a", cameras=(), lengths=[5, 5])
    write_tasks(project.root / "raw/b/meta/tasks.parquet", ["raise"])
    damage.change_table(project.root / "raw/b", lambda table: table.drop_columns("tasks"), "meta/episodes/*/*")

    project.build(exclude=["c"])

    expected = "2 episodes added, 1 removed, 0 changed, 4 relabelled, 4 renumbered"
    assert expected in project.said
    assert expected in (project.results / "report.html").read_text()
    assert "set <code>license</code>" in (project.results / "report.html").read_text()


def test_a_failed_build_gets_a_report(project):
    damage.one_nan(write_recording("raw/a"))
    with pytest.raises(UserError):
        project.build()
    page = (project.results / "report.html").read_text()
    assert page.index("no release was made") < page.index("is NaN in row 3") < page.index("<h2>Sources")
