"""Labels that a source gives, in `where`, in formulas and in the release."""

import json
from pathlib import Path

import h5py
import pyarrow.parquet as pq
import pytest

from episeal.checks.seal import read_manifest
from episeal.model.manifest import Changes
from episeal.recipe.conditions import kinds_needed, parse_condition
from episeal.recipe.source_labels import common_form
from episeal.review.catalogue import Catalogue
from folders import joint_columns, source, write_csv
from raw_files import write_demos
from recordings import EPISODES, STATE, TOP, WRIST, read_episodes
from remedies import refusal, warnings

LOOKUP = {"success": {"file": "{take}.json", "field": "success", "optional": True}}


def write_takes(project, values):
    """One episode for each take, with that value of `success`."""
    for episode, (take, value) in enumerate(values.items()):
        write_csv(f"raw/{take}.csv", joint_columns(episode, 4))
        Path(f"raw/{take}.json").write_text(json.dumps({"success": value}))
    features = {STATE: {"file": "{take}.csv"}, TOP: None, WRIST: None}
    project.dataset["sources"] = source(features, path="raw", labels=LOOKUP)


def takes(release, status="included"):
    return [row["label.take"] for row in release.sheet if row["status"] == status]


def test_a_flag_is_right_however_the_source_writes_it(project):
    write_takes(project, dict(zip("abcdefgh", [True, 1, "1", "True", 0.0, "False", "0", None], strict=True)))
    Path("raw/e.csv").write_text("")  # a fault that does no harm

    release = project.build(where="label.success")

    assert takes(release) == list("abcd")
    assert takes(release, "filtered") == list("efgh")
    assert [row["label.success"] for row in release.sheet] == ["True"] * 4 + ["False"] * 3 + [""]
    assert pq.read_table(release.root / EPISODES)["label.success"].to_pylist() == [True] * 4
    assert Catalogue(release.root).as_columns()["label.take"] == list("abcdefgh")


def test_a_wildcard_compares_as_a_number_or_as_text(project):
    write_takes(project, {"5": 7, "007": 7, "=x": 7})
    assert takes(project.build(where='label.take == "007"')) == ["007"]
    assert "'=x" in takes(project.release, "filtered")
    assert "`label.take` is '=x' in the source, where the recipe needs a number" in refusal(
        project, where="label.take == 5"
    )
    assert takes(project.build(where="label.take in [5, 7]", on_error="skip", max_skipped=0.5)) == ["5", "007"]
    assert "is 7 in the source, where the recipe needs text" in refusal(project, where='label.success == "007"')
    assert "needs yes or no" in refusal(project, where="label.success")


def test_a_misspelt_label_is_refused(project):
    write_takes(project, {"a": True})
    early = {"convert": lambda _: pytest.fail("too late")}
    assert "did you mean `label.success`" in refusal(project, where="not label.sucess", before=early)
    assert "did you mean `label.success`" in refusal(project, where=None, derive={"good": "label.sucess"})


def test_a_label_that_cannot_be_read_is_a_fault_and_no_blank(project):
    write_takes(project, {"a": True, "b": True})
    Path("raw/b.json").write_text('{"success": tr')
    assert "b.json" in refusal(project, where="label.success")


def test_a_cell_of_the_sheet_wins(project):
    write_takes(project, {"a": "true", "b": "false"})
    before = project.build()
    earlier = list(read_manifest(before.root).episodes)
    second = before.sheet[1]["episode_id"]
    Path("r.csv").write_text(f"episode_id,label.success\n{second},yes\n")

    release = project.build(review="r.csv", where="label.success")

    assert takes(release) == ["a", "b"]
    assert Changes.between(earlier, read_manifest(release.root).episodes).with_other_labels == [second]


def test_a_formula_reads_the_label_and_a_blank_is_doubted(project):
    write_takes(project, {"a": "True", "b": 0, "c": None})
    assert "Other rows say no" in refusal(project, derive={"good": "label.success"})
    release = project.build(accept="review.unjudged")
    assert [episode[0] for episode in read_episodes(release.root, "good")] == [1, 0, 0]
    assert len(warnings(release, "review.blank_label")) == 1


def test_a_dropped_label_selects_and_is_not_published(project):
    write_takes(project, {"a": "by ann", "b": "by bo"})
    release = project.build(where='"ann" in label.success', drop_features=["label.success"])
    assert takes(release) == ["a"]
    for path in (path for path in release.root.rglob("*") if path.is_file()):
        assert b"by ann" not in path.read_bytes()
        assert b"by bo" not in path.read_bytes()


@pytest.mark.parametrize("layout", ["robomimic", "isaac-lab"])
def test_the_success_of_a_demo_is_a_label(project, layout):
    write_demos("raw/demos.hdf5", layout)
    with h5py.File("raw/demos.hdf5", "r+") as file:
        file["data/demo_2"].attrs["success"] = False
    demos = {"path": "raw/demos.hdf5", "task": "fold", "fps": 20, "drop_features": ["observation.images.top"]}
    release = project.build(sources=[demos], where="label.success")
    listed = [(row["source_episode"], row["status"], row["label.success"]) for row in release.sheet]
    assert listed == [("0", "included", "True"), ("10", "included", "True"), ("2", "filtered", "False")]
    assert "success" not in project.said.partition("Not published:")[2].partition("\n")[0]


@pytest.mark.parametrize(
    ("where", "kind"),
    [
        ("not label.a or frames > 2", "flag"),
        ("label.a == false", "flag"),
        ("label.a == -1", "number"),
        ("frames != label.a", "number"),
        ("label.a * 2 > 1", "number"),
        ("label.a in tasks", "text"),
        ("label.a not in ('1', '2')", "text"),
    ],
)
def test_a_condition_says_which_kind_it_needs(where, kind):
    assert kinds_needed(parse_condition(where)[0]) == {"label.a": kind}


@pytest.mark.parametrize(
    ("values", "published"),
    [
        (["0", "1"], [0, 1]),
        (["no", 1], [False, True]),
        (["007", 5], ["007", "5"]),
        (["1.10", "2"], ["1.10", "2"]),
        (["t", "f"], ["t", "f"]),
        ([True, "2.5"], [1, 2.5]),
    ],
)
def test_a_label_gets_one_type_and_loses_no_text(values, published):
    assert repr(list(map(common_form(values), values))) == repr(published)
