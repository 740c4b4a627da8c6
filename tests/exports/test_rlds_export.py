import ast
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from episeal.checks.seal import read_manifest
from episeal.exports import rlds
from episeal.formats import open_recording
from episeal.formats.reading import Reading
from episeal.formats.rlds import records
from episeal.model.columns import to_numpy
from episeal.model.findings import Findings
from episeal.recipe.source import Source
from episeal.video.images import read_picture
from project import Project, faults
from recordings import DATA, STATE, TOP, png, read_stamp, read_video, video_file, write_recording
from remedies import refusal, warnings
from rlds_files import image, record, tensor, write_rlds

SMALL = {"lengths": (5, 4), "size": (64, 64)}


def episodes_of(export, name="set"):
    root = export.root / name / "1.0.0"
    return list(open_recording(Reading(root, Source(path=str(root), fps=30), Findings())).episodes())


def test_the_export_has_the_releases_steps_splits_and_a_card(project):
    project = Project(project.root, "2nd-Set.v1")
    extra = {"observation.force": np.full((9, 2), 0.1), "is_last": np.zeros(9, bool), "a*b": np.arange(9) - 4}
    write_recording("raw/a", extra=extra, **SMALL)
    write_recording("raw/b", source=2, extra=extra, **SMALL)
    release = project.build(exports="rlds", splits={"train": 1, "val": {"records": "a"}})

    export = project.export("rlds")
    episodes = episodes_of(export, "dataset_2nd_set_v1")
    assert [(one.metadata["source_split"], one.metadata["episode_metadata.file_path"]) for one in episodes] == [
        ("train", "b#0"),
        ("train", "b#1"),
        ("val", "a#0"),
        ("val", "a#1"),
    ]
    first, rows = episodes[2], pq.read_table(release.root / DATA).slice(0, 5)
    assert first.rows["/observation/state"].to_pylist() == rows[STATE].to_pylist()
    assert first.rows["/action"].to_pylist() == rows["action"].to_pylist()
    assert first.rows["/a_b"].to_pylist() == [-4, -3, -2, -1, 0]
    assert first.rows["/is_last"].to_pylist() == [False] * 4 + [True]
    assert first.rows["/source_is_last"].to_pylist() == [False] * 5
    assert first.tasks == ["pick the cube"]
    stamps = list(map(read_stamp, read_video(video_file(release.root))[:5]))
    assert list(map(read_stamp, first.videos["/observation/top"].read())) == stamps
    assert export.json("meta/rlds.json")["cast_max_abs_error"] == {"observation.force": pytest.approx(1.49e-9, 0.01)}

    card = (export.root / "README.md").read_text()
    assert "`observation/force` became float32, with an error of at most 1.49e-09" in card
    assert f"These have {len(rows['action'][0])}, so change them" in card
    assert "a*b" not in card
    entries = [ast.parse(f"{{{block}\n}}") for block in re.findall(r"```python\n(.*?)```", card, re.DOTALL)]
    assert "'dataset_2nd_set_v1': {'image_obs_keys': {'primary': 'top'" in ast.unparse(entries[0])
    assert not warnings(export, "split.empty")


def test_depth_stays_exact_and_a_missing_validation_split_is_warned_of(project):
    near = np.arange(3 * 64, dtype=np.uint16).reshape(3, 8, 8) * 300
    far = near.astype(np.float32) / 7
    depths = {
        "observation/near": (image("uint16", 8, 8, 1), list(map(png, near))),
        "observation/far": (tensor("float32", 8, 8), far),
    }
    write_rlds("raw/a", {"train": [1]}, lambda _: depths)
    units = {"observation.images.near": "mm", "observation.far": "m"}
    project.build(sources=[{"path": "raw/a", "fps": 5}], depth=units, exports="rlds")

    (episode,) = episodes_of(export := project.export("rlds"))
    assert np.array_equal([read_picture(cell["bytes"]) for cell in episode.rows["/observation/near"].to_pylist()], near)
    assert np.array_equal(to_numpy(episode.rows["/observation/far"])[..., 0], far)
    assert "no split `val`" in warnings(export, "split.empty")[0]["message"]


def test_the_bytes_do_not_depend_on_threads_and_damage_is_found(project, monkeypatch):
    monkeypatch.setattr(rlds, "SHARD_BYTES", 1)
    write_recording("raw/a", **SMALL)
    project.build(exports="rlds")
    export, write = project.export("rlds"), rlds.write
    with project.elsewhere() as other:
        monkeypatch.setattr(rlds, "write", lambda given: write(replace(given, threads=3)))
        other.build()
        assert other.export("rlds").root.name == export.root.name

    def found_after(change):
        shutil.rmtree("copy", ignore_errors=True)
        shutil.copytree(export.root, "copy", copy_function=shutil.copyfile)
        first, second = sorted(Path("copy").glob("set/1.0.0/*tfrecord*"))
        first.write_bytes(change(first.read_bytes(), second.read_bytes()))
        rlds.check(Path("copy"), read_manifest(Path("copy")), findings := Findings(), full=True, threads=1)
        return [finding.code for finding in findings]

    assert found_after(lambda own, _: own) == []
    assert found_after(lambda _, other: other) == ["proof.rows"]
    assert found_after(lambda own, other: own + other) == ["proof.rows"]
    assert found_after(lambda own, _: record(own[12:-4].replace(b"pick", b"kick"))) == ["proof.rows"]
    assert found_after(lambda own, _: record(own[12:-4].replace(b"JFIF", b"JFIG"))) == ["proof.pictures"]
    assert found_after(lambda own, _: own[:-1]) == ["file.unreadable"]
    assert faults("copy") == {"seal.changed", "file.unreadable"}


def test_planted_bugs_and_an_oversized_episode_are_refused(project, monkeypatch):
    write_recording("raw/a", **SMALL)
    project.build()
    lists_of = rlds.lists_of

    def with_bug(key, change):
        def changed(released, keys):
            lists, errors = lists_of(released, keys)
            return lists | {key: change(lists[key])}, errors

        monkeypatch.setattr(rlds, "lists_of", changed)
        return refusal(project, exports="rlds")

    assert "`action` is not the release's" in with_bug("steps/action", lambda values: values[:, ::-1])
    assert "`language_instruction` is not" in with_bug("steps/language_instruction", lambda one: [b"go"] * len(one))
    assert "proof.pictures" in with_bug("steps/observation/top", lambda files: [files[0], *files[:-1]])
    assert "flags do not mark" in with_bug("steps/is_last", np.zeros_like)

    monkeypatch.setattr(records, "MOST_BYTES", 3000)
    assert "episode 0 (a#0) would take over 2 GiB" in refusal(project)
    assert not (project.results / "exports/rlds").exists()


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"drop_features": ["action"]}, "RLDS needs a vector `action`"),
        ({"derive": {"a.b": "action", "a_b": "action"}}, "`a.b` and `a_b` would both be the key `a_b`"),
        ({"splits": {"All": 1}}, "TFDS keeps for all splits"),
    ],
)
def test_what_rlds_cannot_hold_is_refused(project, keys, expected):
    write_rlds("raw/a")
    assert expected in refusal(project, sources=[{"path": "raw/a", "fps": 5}], exports="rlds", **keys)


def test_embedded_images_stay_lossless(project):
    write_recording("raw/a", storage="image", **SMALL)
    release = project.build(exports="rlds")

    found = [
        one for episode in episodes_of(project.export("rlds")) for one in episode.videos["/observation/top"].read()
    ]
    cells = pq.read_table(release.root / DATA)[TOP].to_pylist()
    assert np.array_equal(found, [read_picture(cell["bytes"]) for cell in cells])


def test_the_export_avoids_a_name_that_tfds_has_and_states_openvlas_conventions(project):
    project = Project(project.root, "bridge")
    write_recording("raw/a", extra={"action": np.linspace(-1, 1, 63, dtype=np.float32).reshape(9, 7)}, **SMALL)
    project.build(exports="rlds")
    export = project.export("rlds")
    assert len(episodes_of(export, "dataset_bridge")) == 2
    (found,) = warnings(export, "train.limit")
    assert "-0.806452 to 1" in found["message"]
    card = (export.root / "README.md").read_text()
    assert all(words in card for words in ('builder("dataset_bridge"', "deltas", "1 for open", "all splits"))
    project.build(derive={"action": "concat(action[0:6], binarize(action[6], 0))"})
    assert not warnings(project.export("rlds"), "train.limit")
