"""The sheet's column `subtasks`, as people and spreadsheets save it."""

import pytest

from episeal.model.findings import UserError
from episeal.recipe.sheet_editing import cells_of, edited, tidied
from episeal.recipe.subtask_cells import check_subtasks, parse_subtasks
from episeal.storage.sheet import open_sheet, read_review

SUBTASKS = ((0, "reach"), (35, "step 2: at 10:30, fill bin #3"))
CELL = "0: reach\n35: step 2: at 10:30, fill bin #3"


def read(tmp_path, cell):
    (tmp_path / "r.csv").write_bytes(f'episode_id,subtasks\r\na#1,1: x\r\na#0,"{cell}"\r\n'.encode())
    return read_review(tmp_path / "r.csv", {"a"}).decisions["a"][0].subtasks


@pytest.mark.parametrize(
    "cell",
    [
        CELL,
        CELL.replace("\n", "\r\n"),
        CELL.replace("\n", "\r"),
        CELL.replace("\n", "_x000D_\n"),
        "\n 035 :step 2:  at 10:30,\u00a0fill bin #3 \n\n\t\n0\uff1areach\n",
    ],
)
def test_every_spelling_gives_the_same_subtasks(tmp_path, cell):
    assert read(tmp_path, cell) == SUBTASKS


@pytest.mark.parametrize(
    "cell", ["reach", "3:", "-3: reach", "1.5: reach", "3-9: reach", "0:35 reach", "0: reach; 35: grasp", "0: a\nb"]
)
def test_a_line_of_another_form_is_refused_with_its_row(tmp_path, cell):
    with pytest.raises(UserError, match="row 3: `subtasks` has the line"):
        read(tmp_path, cell)


def test_two_at_one_frame_are_refused_with_their_row(tmp_path):
    with pytest.raises(UserError, match="row 3: `subtasks` has two lines for frame 3"):
        read(tmp_path, "3: reach\n03: grasp")


def test_the_last_frame_may_start_one():
    check_subtasks(parse_subtasks(CELL), 36)
    with pytest.raises(ValueError, match="frame 35, and the source's last frame is 34"):
        check_subtasks(parse_subtasks(CELL), 35)


def test_saving_keeps_the_lines_and_the_other_rows(tmp_path):
    read(tmp_path, CELL.replace("\n", "\r\n"))
    path = tmp_path / "r.csv"
    cells = {"subtasks": tidied("subtasks", f" {CELL}\r\n\r\n"), "new_task": tidied("new_task", "tidy\nup")}
    path.write_bytes(edited(open_sheet(path), {"a#1": cells, "a#2": cells}))
    assert cells_of(open_sheet(path))["a#2"]["subtasks"] == CELL
    decisions = read_review(path, {"a"}).decisions["a"]
    assert [decision.subtasks for decision in decisions.values()] == [SUBTASKS] * 3
    assert decisions[2].task == "tidy up"
