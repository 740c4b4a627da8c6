"""Releases by name, their kept recipes, and the Python interface."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import episeal
from edits import arrays, bag, buffers, campaign, fields, transformed
from episeal.cli import app
from episeal.model.findings import UserError
from episeal.planning.pruning import plan_pruning
from episeal.recipe.loading import read_datasets
from episeal.storage import files
from project import blocks, exhaustive
from recordings import write_recording

pytestmark = pytest.mark.integration


def command(*arguments, code=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


@pytest.fixture
def three(project):
    """Their ids, from the oldest on."""
    write_recording("raw/a", cameras=(), lengths=[8, 9, 10])
    ids = [project.build(exports=["lerobot-v2.1"]).root.name]
    write_recording("raw/b", source=1, cameras=(), lengths=[9])
    ids.append(
        project.build(sources=[{"path": "raw/a", "episodes": [0, 2], "relabel": {2: "wave"}}, "raw/b"]).root.name
    )
    return [*ids, project.build(trim={"start": 0.1}).root.name]


def listed():
    return json.loads(command("list", "--json"))


def test_list_and_diff(three):
    command("tag", "set", three[0][:6], "v1")
    assert [(one["id"], one["tags"]) for one in listed()] == [(three[2], []), (three[1], []), (three[0], ["v1"])]
    assert re.search(rf"{three[2]} .* 3 .* MB +\(current\)", command("list", "set"))
    found = json.loads(command("diff", "set", "v1", three[1], "--json"))
    assert [found[key] for key in ("added", "removed", "changed", "relabelled")] == [["b#0"], ["a#1"], [], ["a#2"]]
    told = command("diff", "set", three[1], three[2])
    assert "With other values or images (3): a#0, a#2, b#0" in told
    assert "With another task" not in told
    assert "trim/start: not set -> 0.1" in told
    assert "did you mean `v1`" in command("use", "set", "v1.", code=2)
    assert "--force" in command("tag", "set", three[1], "v1", code=2)
    assert "cannot be a tag" in command("tag", "set", three[1], "../v2", code=2)
    assert "cannot be a tag" in command("tag", "set", three[1], "current", code=2)
    assert "is too short" in command("use", "set", three[1][:3], code=2)


def test_diff_names_another_split_and_another_label(project):
    write_recording("raw/a", cameras=(), lengths=[8, 9, 10])
    Path("r.csv").write_text("episode_id,set_split,label.good\na#0,train,\na#1,val,yes\n")
    first = project.build(review="r.csv", splits={"train": 0.5, "val": 0.5}).root.name
    Path("r.csv").write_text("episode_id,set_split,label.good\na#0,val,\na#1,val,no\n")
    told = command("diff", "set", first, project.build().root.name)
    assert "In another split (1): a#0" in told
    assert "1 in another split" in project.said
    assert "With other labels (1): a#1" in told


def test_manifest_leaves_the_kept_sheet_as_it_was(project):
    write_recording("raw/a", cameras=())
    Path("r.csv").write_text(sheet := "episode_id,decision\na#1,drop\n")
    first = project.build(review="r.csv").root.name
    write_recording("raw/b", source=2, cameras=())
    project.chore("manifest")
    assert Path(f"results/set/recipes/{first}/review.csv").read_text() == sheet


def test_prune_spares_tags_and_the_newest_and_frees_what_it_says(project, three):
    def used():
        return sum({one.lstat().st_ino: one.lstat().st_size for one in files.own_files(project.results)}.values())

    command("tag", "set", three[0], "paper")
    project.chore("prune", keep_releases=2)
    assert len(listed()) == 3
    before, freed = used(), plan_pruning(project.plan(keep_releases=1)[0]).freed_bytes
    project.chore("prune")
    assert before - used() == freed > 0
    assert [one["id"] for one in listed()] == [three[2], three[0]]
    assert episeal.check("results/set/tags/paper")
    assert f"--configfile results/set/recipes/{three[1]}/recipe.yaml" in command("use", "set", three[1], code=2)


def test_use_lasts_until_the_next_build(project, three):
    command("use", "set", three[0])
    project.chore("prune")
    assert project.release.root.name == json.loads(Path("results/set/release.json").read_text())["id"] == three[0]
    assert project.build().root.name == three[2]
    files.remove(Path("results/set/releases", three[0], "meta/info.json"))
    assert "is damaged in meta/info.json" in command("use", "set", three[0], code=2)


def rebuilt(project, release_id):
    (dataset,) = read_datasets(Path(f"results/set/recipes/{release_id}/recipe.yaml"))
    project.dataset = dataset.given
    return project.build().root.name


def test_a_kept_recipe_outlives_new_recordings_and_edits_of_the_sheet_and_the_function(project):
    project.dataset |= transformed()
    Path("r.csv").write_text("episode_id,decision,label.good\na#1,drop,\nb#0,,yes\n", encoding="utf-16")
    write_recording("raw/c", source=4)
    first = project.build(review="r.csv", exclude=["c*"]).root.name
    for name in ("a2", "c2"):
        write_recording(f"raw/{name}", source=5, size=(32, 32))
    Path("r.csv").write_text("episode_id,decision\na2#0,drop\n")
    Path("rig1.py").write_text(Path("rig2.py").read_text())
    assert project.build().root.name != first
    project.chore("prune")
    assert rebuilt(project, first) == first
    Path("raw/c").rename("moved")
    with pytest.raises(UserError, match="no source gives c"):
        project.build()


@pytest.mark.parametrize("scene", [bag, *exhaustive(arrays, buffers, campaign, fields)])
def test_the_documented_command_rebuilds_every_kind(project, scene):
    first = project.build(**scene()).root
    recipe = Path(f"results/set/recipes/{first.name}/recipe.yaml")
    files.remove(first)
    assert yaml.safe_load(recipe.read_text())["datasets"][0]["sources"][0]["path"].startswith("/")
    project.run("--configfile", str(recipe))
    assert project.release.root == first


def test_a_release_opens_from_python(project):
    write_recording("raw/a", cameras=(), lengths=[8, 9, 10])
    built = project.build(
        splits={"val": {"per_task": 1}}, sources=[{"path": "raw/a", "task": "=wave", "repo_id": "x/y"}]
    )
    release = episeal.open("results/set/release")
    assert (release.id, release.path) == (built.root.name, built.root)
    assert release.episodes.tasks.tolist() == [["=wave"]] * 3
    assert release.splits == {name: built.json(f"meta/splits/{name}.json") for name in ("train", "val")}
    assert release.statistics("train")["action"]["count"] == release.episodes.frames[release.split("train")].sum()
    assert release.origin(2).items() >= {"record": "a", "source_episode": 2, "repo_id": "x/y"}.items()
    with pytest.raises(UserError, match="no split `test`"):
        release.split("test")
    exec(blocks("docs/python.md", "python")[0].replace("kitchen", "set"), {})
    files.remove(built.root / "meta/stats.json")
    assert not episeal.check(built.root)


def test_importing_is_cheap():
    script = "import sys, episeal; assert not {'numpy', 'pydantic', 'pandas'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_kept_recipe_never_costs_an_archived_record(project):
    write_recording("first/a", cameras=())
    first = project.build(sources=["first/*"]).root.name
    write_recording("fixed/a", source=2, cameras=())
    project.build(sources=[{"path": "fixed/*", "archived": True}])
    files.remove(Path("fixed"))
    with pytest.raises(UserError, match="are the last copy of their episodes"):
        rebuilt(project, first)
    files.remove(Path("results/set/records/a.json"))
    with pytest.raises(UserError, match="Prune with your usual one"):
        project.chore("prune")


def test_a_kept_recipe_follows_later_exports_and_audit_accepts_use(project, three):
    project.build(exports=["tsfile"])
    assert list(read_datasets(Path(f"results/set/recipes/{three[2]}/recipe.yaml"))[0].exports) == ["tsfile"]
    command("use", "set", three[0])
    assert "every byte is as recorded" in project.chore("audit")
