"""Ranges of episodes, and what `where` reads at the gate: warnings and the record's id."""

import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from episeal.model.number_ranges import NumberRanges
from episeal.recipe.loading import read_datasets
from episeal.recipe.mistakes import RecipeError
from recordings import write_recording
from remedies import refusal, warnings
from scenes import freeze_and_darken, write_scene


def included(release):
    return [row["episode_id"] for row in release.sheet if row["status"] == "included"]


def episodes_in(typed, folder):
    (path := folder / "recipe.yaml").write_text(
        f"datasets:\n  name: a\n  sources:\n  - path: a\n    episodes: {typed}\n"
    )
    return read_datasets(path)[0].sources[0].episodes


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("0-99", ["0-99"]),
        ("7", [7]),
        ("[010, 000-099, 5-6, 200-]", [10, "0-99", "5-6", "200-"]),
        ("0\u20139, 12,20-29", ["0-9", 12, "20-29"]),
    ],
)
def test_ranges_are_read_as_people_type_them(tmp_path, typed, expected):
    assert episodes_in(typed, tmp_path) == expected


@pytest.mark.parametrize("typed", ["[-1]", "0:59", "0..9", "1.5", "[[0, 9]]", "1-2-3", "yes", "''", "9" * 5000])
def test_anything_else_is_refused(tmp_path, typed):
    with pytest.raises(RecipeError, match="nor a range"):
        episodes_in(typed, tmp_path)


@pytest.mark.parametrize("typed", ["\n      - 3\n       - 7", "\n      - 3\n       -7", "0-1,999", "1,000"])
def test_what_has_two_readings_is_refused(tmp_path, typed):
    with pytest.raises(RecipeError, match="may be"):
        episodes_in(typed, tmp_path)


def test_a_reversed_range_is_refused(tmp_path):
    with pytest.raises(RecipeError, match="Write `10-99`"):
        episodes_in("[99-10]", tmp_path)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 9))))
def test_ranges_hold_what_their_expansion_does(spans):
    listed = [f"{first}-{first + more}" if more else first for first, more in spans]
    expanded = {first + step for first, more in spans for step in range(more + 1)}
    assert NumberRanges(listed).among(range(40)) == sorted(expanded)


def test_ranges_choose_episodes_however_large_they_are(project):
    write_recording("raw/a", cameras=(), lengths=[4] * 9)
    Path("review.csv").write_text("episode_id,decision\na#1,drop\n")
    source = {"path": "raw/a", "episodes": [f"1-{10**20}"], "exclude_episodes": "3-4"}

    release = project.build(sources=[source | {"per_record": {"a": {"exclude_episodes": "7-"}}}], review="review.csv")

    assert included(release) == ["a#2", "a#5", "a#6"]
    (warning,) = warnings(release, "source.unused_setting")
    assert "a ends with episode 8" in warning["message"]
    assert "a has no episode 9-12" in refusal(project, sources=[{"path": "raw/a", "exclude_episodes": "9-12"}])


@pytest.mark.integration
def test_a_range_does_not_land_on_other_episodes(project):
    write_recording("raw/a", cameras=(), lengths=[4, 5, 6])
    project.build(sources=[{"path": "raw/a", "exclude_episodes": "1-"}])
    shutil.rmtree("raw/a")
    write_recording("raw/a", source=2, cameras=(), lengths=[4, 5, 6])
    assert "`exclude_episodes`: a#1 now has other content" in refusal(project)


@pytest.mark.integration
def test_where_reads_the_warnings_that_the_sheet_lists(project):
    write_scene("raw/a", harm=freeze_and_darken)
    expected = {"a#0": "", "a#1": "quality.frozen", "a#2": "quality.black"}

    for where, kept in (('"quality.frozen" not in warnings', ["a#0", "a#2"]), ("not warnings", ["a#0"])):
        release = project.build(where=where, check={"video": "full"})
        assert included(release) == kept
        assert {row["episode_id"]: row["warnings"] for row in release.sheet} == expected
    assert "which decodes every frame" in refusal(project, where='"quality.repeated" not in warnings', check=None)
    assert "a#0" in included(project.build(where='"quality.frozen" not in warnings'))


def test_a_warning_about_the_release_is_listed_and_not_read(project):
    write_recording("raw/a", cameras=(), lengths=[4, 4, 40, 4, 4])
    release = project.build(where="not warnings")
    assert [row["warnings"] for row in release.sheet] == ["", "", "quality.length", "", ""]
    assert "depends on which episodes are kept. Use `frames`" in refusal(project, where='"quality.length" in warnings')
    assert "quality.frozen" in refusal(project, where='"quality.frozn" not in warnings')
    assert "Write `not warnings`" in refusal(project, where="warnings == []")


def test_where_reads_the_record_s_id_and_a_split_takes_from_the_rest(project):
    for source, name in enumerate(("monday", "tuesday", "wednesday")):
        write_recording(f"raw/{name}", source=source, cameras=(), lengths=[4, 4, 9, 9])

    release = project.build(
        where='record == "tuesday" or "mon" in record and frames > 5', splits={"val": {"per_task": 2}}
    )

    assert included(release) == ["monday#2", "monday#3", *(f"tuesday#{number}" for number in range(4))]
    assert len(release.json("meta/splits/val.json")) == 4
    assert "`tusday`, which is not a record" in refusal(project, where='record not in ["monday", "tusday"]')
    assert "`tus` in `record`, and no id has it" in refusal(project, where='"tus" not in record')
