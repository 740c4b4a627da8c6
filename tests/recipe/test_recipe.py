import shutil
from pathlib import Path

import pytest

from episeal.model.findings import UserError
from episeal.recipe.loading import read_recipe
from project import parse_recipe


def folders(*names):
    for name in names:
        Path(name, "meta").mkdir(parents=True)
        Path(name, "meta/info.json").write_text("{}")


def ids(project, **keys):
    return [entry.id for entry in project.plan(**keys)[0].entries]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"on_eror": "skip"}, r"datasets\[0\].*: unknown key `on_eror`: did you mean `on_error`"),
        ({"sources": [{"pth": "a"}]}, r"sources\[0\]: unknown key `pth`: did you mean `path`"),
        ({"check": {"video": "all"}}, r"check.video: Input should be 'boundary' or 'full' \(it is 'all'\)"),
        ({"sources": None}, "sources: this key is required"),
        ({"splits": {"train": 0.5}}, "add up to 0.5"),
        ({"max_skipped": 2.5}, "a number of episodes"),
        ({"drop_features": ["timestamp"]}, "every LeRobot dataset has `timestamp`"),
        *(({"name": name}, "not a safe folder name") for name in ("../up", "a/b", ".", "a b", "-x", "", "a\n")),
    ],
)
def test_a_bad_recipe_is_refused(keys, expected):
    with pytest.raises(UserError, match=expected):
        parse_recipe({"datasets": [{"name": "set", "sources": ["a"]} | keys]})


def test_two_datasets_cannot_share_a_name():
    with pytest.raises(UserError, match="several datasets are named"):
        parse_recipe({"datasets": [{"name": "set", "sources": "a"}, {"name": "Set", "sources": "b"}]})


def test_ids_and_order(project):
    folders("raw/take10", "raw/take2", "deep/x/one", "deep/x/y/two", "pick.v2", "store.zarr", "odd [1]")
    sources = ["pick.v2/", "raw/*", "deep/**", "store.zarr", "odd [1]", {"path": "raw/take2", "name": "again"}]
    assert ids(project, sources=sources) == [
        "pick.v2",
        "take2",
        "take10",
        "x/one",
        "x/y/two",
        "store",
        "odd [1]",
        "again/take2",
    ]
    assert ids(project, exclude=["take*", "x/y", "odd [1]", "again"]) == ["pick.v2", "x/one", "store"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"sources": ["raw/a", "rwa/*"]}, r"`rwa/\*` matches nothing"),
        ({"sources": ["raw/b"]}, "`raw/b` matches nothing"),
        ({"sources": ["raw/*", "old/*"]}, "raw/a and old/a would both be the record `a`"),
        ({"sources": ["."]}, "overlap"),
        ({"exclude": "*"}, "leaves no record"),
    ],
)
def test_sources_that_cannot_be_built_are_refused(project, keys, expected):
    folders("raw/a", "old/a")
    with pytest.raises(UserError, match=expected):
        project.plan(**keys)


def test_small_records_share_jobs_and_a_lone_one_gets_all_cores(project):
    folders(*(f"raw/{number}" for number in range(40)))
    assert [(len(batch.records), batch.threads) for batch in project.plan(cores=4)[0].batches] == [(10, 1)] * 4
    shutil.rmtree("raw")
    folders("raw/one")
    assert [batch.threads for batch in project.plan(cores=4)[0].batches] == [4]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (b"datasets:\n  - sources: [a]\n    sources: [b]\n", r"`sources` is given twice.*\n.*line 3"),
        (b"datasets:\n\t- name: a\n", "line 2"),
        (b"datasets:\n  - sources: [*.hdf5]\n", "line 2"),
        ("datasets: [{name: café}]".encode("cp1252"), "Save it as UTF-8"),
        ("datasets: [{name: a}]".encode("utf-16"), "Save it as UTF-8"),
        (b"[" * 1000, "nested too deeply"),
    ],
    ids=["repeated key", "tab", "bare glob", "cp1252", "utf-16", "deep"],
)
def test_a_mistyped_recipe_is_refused_with_its_file(tmp_path, typed, expected):
    (tmp_path / "mine.yaml").write_bytes(typed)
    with pytest.raises(UserError, match=rf"(?s)mine\.yaml.*{expected}"):
        read_recipe(tmp_path / "mine.yaml", for_snakemake=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_recipe_reads_the_same_however_it_is_saved(tmp_path, encoding, newline):
    recipe = tmp_path / "config.yaml"
    recipe.write_text("# é\ndatasets:\n  - name: café  \n\n    sources: [a]\n", encoding, newline=newline)
    assert read_recipe(recipe).content == {"datasets": [{"name": "café", "sources": ["a"]}]}
