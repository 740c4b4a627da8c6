"""What `episeal diff` says of features."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import damage
from episeal.storage import parquet
from project import CHECKOUT, Project, command
from recordings import DATA, STATE, TOP, WRIST, write_recording


def diff(old, new, name="set"):
    return json.loads(command("diff", name, old.root.name, new.root.name, "--json"))


def test_it_names_the_feature_the_channel_and_the_size(project, monkeypatch):
    stamps = np.arange(47) + 2**62
    write_recording("raw/a", cameras=(), extra={"note": np.array(["dry"] * 47), "stamp": stamps})
    old = project.build()
    with damage.editing_rows(Path("raw/a", DATA)) as rows:
        rows[3][STATE][4] += 0.5
        rows[17][STATE][3] -= 2
        rows[0]["note"] = "wet"
        rows[1]["stamp"] += 1
    new = project.build()
    read, read_slice = [], parquet.RowFile.slice
    monkeypatch.setattr(parquet.RowFile, "slice", lambda file, rows: read.append(rows) or read_slice(file, rows))
    told = command("diff", "set", old.root.name, "current")
    assert f"{STATE} has other values in 2 episodes, by up to 2 (channel elbow, a#1, row 5)" in told
    assert "note has other text in 1 episode\n" in told
    assert "stamp has other values in 1 episode, by up to 1 (" in told
    assert "action" not in told
    assert read == [range(12)] * 2 + [range(12, 24)] * 2, "unchanged episodes are not read"

    derive = {"action": "pad(2 * action, 5)", "twice": "2 * action"}
    told = command("diff", "set", new.root.name, project.build(derive=derive, drop_features=["note"]).root.name)
    assert "action is float32 [5], and was float32 [3]; it has other values in 4 episodes" in told
    assert "twice is new" in told
    assert "note is gone" in told


@pytest.mark.parametrize("storage", ["video", pytest.param("image", marks=pytest.mark.integration)])
def test_rows_pair_by_their_source_frames(project, storage):
    write_recording("raw/a", cameras=(TOP, WRIST), lengths=(12, 10), size=(32, 32), storage=storage)
    old = project.build(trim={"end": 2 / 30})
    trimmed = project.build(trim={"start": 2 / 30})
    found = diff(old, trimmed)
    assert (found["features"], found["with_other_rows"]) == ({}, ["a#0", "a#1"])

    derive = {STATE: f"{STATE} + 0.25 * (frame_index == 3)"}
    edited = project.build(derive=derive, flip={WRIST: "vertical"})
    for earlier in (old, trimmed):
        features = diff(earlier, edited)["features"]
        assert {name: own["episodes"] for name, own in features.items()} == {STATE: 2, WRIST: 2}
        assert features[STATE]["largest"].items() >= {"by": pytest.approx(0.25), "row": 3}.items()


def test_it_says_where_it_cannot_pair_rows(project):
    write_recording("raw/a", cameras=(), lengths=(12, 12))
    Path("r.csv").write_text("episode_id,keep_from,keep_to\na#1,0,4\n")
    old = project.build(review="r.csv")
    assert diff(old, project.build(fps=15))["features"] == {}
    Path("r.csv").write_text("episode_id,keep_from,keep_to\na#1,5,11\n")
    assert diff(old, project.build(fps=30))["unpaired"] == ["a#1"]
    shutil.rmtree("raw")
    Path("r.csv").write_text("episode_id,decision\n")
    write_recording("raw/a", cameras=(), lengths=(11, 12))
    told = command("diff", "set", old.root.name, project.build().root.name)
    assert "Not compared, as no frame of their source is known to be in both (1): a#0" in told


def test_the_same_values_with_another_rate_names_or_split_are_not_called_the_same(project):
    write_recording("raw/a", cameras=(), lengths=(4, 4))
    old = project.build(splits={"val": {"per_task": 1}})
    shutil.rmtree("raw")
    info = Path(write_recording("raw/a", cameras=(), lengths=(4, 4), fps=15), "meta/info.json")
    info.write_text(info.read_text().replace("elbow", "knee"))
    told = command("diff", "set", old.root.name, project.build(splits=None).root.name)
    assert "The rate was 30 fps, and is 15." in told
    assert re.search(f"{STATE} has the channels .*knee.*, and had .*elbow", told)
    assert "In another split (2)" in told


def test_a_renumbered_episode_is_compared_with_itself(project):
    write_recording("raw/a", cameras=(), lengths=[4])
    write_recording("raw/b", source=2, cameras=(), lengths=[4])
    old = project.build()
    shutil.rmtree("raw/a")
    Path("raw/b").rename("raw/a")
    found = diff(old, project.build(exclude=["b"], derive={STATE: f"{STATE} + 0.25"}))
    assert (found["removed"], found["renumbered"], list(found["features"])) == (["a#0"], ["a#0"], [STATE])
    assert found["features"][STATE]["largest"]["by"] == pytest.approx(0.25)


@pytest.mark.integration
@pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "0.3.0"])
def test_it_compares_with_the_releases_of_earlier_versions(project, version):
    with tarfile.open(CHECKOUT / f"tests/fixtures/{version}.tar.xz") as archive:
        archive.extractall(filter="data")
    kitchen = Project(project.root, "kitchen")
    old = kitchen.release
    new = kitchen.build(sources=["raw/lab/*"], trim={"start": 2 / old.info["fps"]}, derive={"action": "action + 1"})
    for found in (diff(old, new, "kitchen"), diff(new, old, "kitchen")):
        assert list(found["features"]) == ["action"]
        assert found["features"]["action"]["episodes"] == len(found["with_other_rows"]) == old.info["total_episodes"]
        assert found["features"]["action"]["largest"]["by"] == pytest.approx(1)
    assert "The episodes are the same" in command("diff", "radio", "current", "current")
