"""A dataset whose source is another dataset's newest release or export."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import damage
from episeal.launch.run import Run
from episeal.planning.following import followed_results
from episeal.recipe.mistakes import RecipeError
from episeal.storage import files
from project import Project, blocks, command, parse_recipe, snapshot
from recordings import write_recording

FIRST = {"name": "first", "sources": ["raw/*"], "exports": ["lerobot-v2.1"]}


def episodes(project, name):
    return Project(project.root, name).release.info["total_episodes"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"sources": "./results/first/release/"}, [("first", None)]),
        ({"sources": "results/first/release/*.zarr"}, [("first", None)]),
        ({"sources": "results/first/exports/lerobot-v2.1"}, [("first", "lerobot-v2.1")]),
        ({"sources": "results/f*/release"}, [("first", None)]),
        ({"sources": "results/*/release", "exclude": "set/release"}, [("first", None)]),
        ({"sources": "links/newest"}, [("first", None)]),
        ({"sources": "links/*"}, [("first", None)]),
        ({"sources": "results/first/releases/0123456789ab"}, []),
        ({"sources": "results/first/tags/paper"}, []),
        ({"sources": "*/*/*/take.hdf5"}, []),
    ],
)
def test_what_a_source_follows_is_known_before_anything_is_built(project, keys, expected):
    Path("links").mkdir()
    Path("links/newest").symlink_to(project.root / "results/first/release")
    Path("links/loop").symlink_to("loop")
    datasets = parse_recipe({"datasets": [{"name": "set"} | keys, FIRST]})
    assert followed_results(datasets).get("set", []) == expected


def test_a_cycle_is_refused(project):
    project.recipe({"name": "first", "sources": "results/set/release"}, sources="results/first/release")
    with pytest.raises(RecipeError, match=r"line \d+: .*`set` is built from `first`, which is built from `set`"):
        Run({}, [])


def test_a_new_link_to_a_sealed_file_is_no_change_of_a_source(project):
    write_recording("raw/a", cameras=())
    project.build()
    sealed, raw = Path("results/set/release/meta/info.json"), Path("raw/a/meta/info.json")
    raw.chmod(0o444)
    states = {path: files.state_of(path, source=True) for path in (sealed, raw)}
    time.sleep(0.02)  # a tick of the file system's clock
    for number, path in enumerate(states):
        os.link(path, f"link-{number}")
    assert [files.is_untouched(path, state, source=True) for path, state in states.items()] == [True, False]


@pytest.mark.integration
def test_a_chain_is_built_in_one_run_and_follows_its_first_dataset(project):
    write_recording("raw/a")
    second = {"name": "second", "sources": ["results/first/exports/lerobot-v2.1"]}
    project.recipe(second, FIRST, sources=["results/second/release"], exports=["lerobot-v2.1"])
    assert "set: follows results/second/release" in project.run("-n")
    assert not Path("results").exists()

    project.run("--cores", "2")
    assert project.export("lerobot-v2.1").info["total_episodes"] == 4
    before = snapshot(Path("results"))
    assert "Nothing to be done" in project.run()
    assert (snapshot(Path("results")), project.leftovers()) == (before, [])

    shutil.rmtree("results/first/exports")  # it is made again with the same bytes
    said = project.run()
    assert ("second: up to date" in said, "set: up to date" in said, "sealed 4" in said) == (True, True, False)

    write_recording("raw/b", source=2)
    assert "up to date" not in project.run("-n")
    old = project.release.root
    project.run("results/set/release.json", "prune", "--cores", "2")
    assert (episodes(project, "set"), old.exists()) == (8, False)


@pytest.mark.integration
@pytest.mark.exhaustive
def test_a_failure_stops_only_what_follows_it(project):
    write_recording("raw/a", cameras=())
    first = {"name": "first", "sources": ["raw/*"]}
    mistaken = {"name": "mistaken", "sources": ["results/first/release", "absent"], "exports": ["lerobot-v2.1"]}
    project.recipe(first, mistaken, sources=["results/first/release"])
    assert "the source `absent` matches nothing" in project.run(succeeds=False)
    old = project.release.root

    damage.one_nan(write_recording("raw/b", source=2, cameras=()))
    project.recipe(first, repo_id="lab/set")
    said = project.run(succeeds=False)
    assert "set: no release was made, as the run ended before it had results/first/release" in said
    assert project.release.root == old

    command("tag", "first", "current", "paper")
    project.recipe(first, sources=["results/first/tags/paper"])
    project.run("results/set/release.json")
    assert project.release.root != old


@pytest.mark.integration
@pytest.mark.exhaustive
def test_a_users_own_rule_gets_the_release_that_follows(project):
    write_recording("raw/a", cameras=())
    first = {"name": "first", "sources": [{"path": "raw/*"}]}
    example = {"name": "example", "sources": ["results/first/release"]}
    Path("Snakefile").write_text(blocks("docs/own-rules.md", "python")[0])

    def train():
        project.recipe(example, first)
        snakemake = [Path(sys.executable).with_name("snakemake"), "--cores", "2"]
        return subprocess.run(snakemake, capture_output=True, text=True, check=True).stderr

    for count in (4, 2):
        first["sources"][0]["episodes"] = list(range(count))
        train()
        assert episodes(project, "example") == count
        assert Path("results/example/release").resolve().name in Path("trained/example.txt").read_text()
    assert "Nothing to be done" in train()
