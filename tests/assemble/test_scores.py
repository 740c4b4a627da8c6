"""lerobot's scores/*.parquet."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import damage
from cards import card_blocks, working_copy
from episeal.assemble import scores
from episeal.convert import part, parts
from project import command
from recordings import STATE, TOP, WRIST, read_episodes, write_recording
from remedies import paste, refusal, warnings
from scoring import FILE, INFO, SIGNALS, is_scored, scored

KEYS = ("index", "episode_index", "frame_index")


def stated(release, key):
    return json.loads(pq.read_schema(release.root / FILE).metadata[f"lerobot.scores.{key}".encode()])


def assert_scores_follow(release):
    data = pq.read_table(release.root / "data", columns=[STATE, *KEYS]).to_pylist()
    expected = [
        {key: row[key] for key in KEYS}
        | {"sarm.progress": np.dot(row[STATE][:3], [10_000, 100, 1]), "who": row[STATE][:3]}
        for row in data
        if is_scored(*row[STATE][:3])
    ]
    file = pq.ParquetFile(release.root / FILE)
    assert file.read().to_pylist() == expected
    assert file.num_row_groups == len({row["episode_index"] for row in expected})


def test_scores_follow_their_rows_through_a_merge(project, monkeypatch):
    monkeypatch.setattr(parts, "PART_EPISODES", 2)
    write_recording("raw/a", source=3, cameras=())
    scored("b", 1)
    scored("c", 2, version="v2.1")
    sources = ["raw/a", {"path": "raw/b", "exclude_episodes": [0], "trim": {"start": 0.1}}, "raw/c"]

    release = project.build(sources=sources, splits={"train": 0.5, "val": 0.5}, fps=15, exports=["lerobot", "openpi"])

    assert_scores_follow(release)
    assert f"`{FILE}` scores 5 of 11 episodes" in project.said
    assert stated(release, "info") == {"signals": SIGNALS}
    assert stated(release, "dataset")["repo_id"] == "local/set"
    assert not [path for path in release.root.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]
    assert FILE in (release.root / "SHA256SUMS").read_text()
    assert Path(working_copy(project.export("lerobot")), FILE).samefile(release.root / FILE)
    assert not warnings(project.export("lerobot"), "export.no_scores")
    assert [finding["file"] for finding in warnings(project.export("openpi"), "export.no_scores")] == [FILE]


@pytest.mark.parametrize(
    "keys",
    [
        {"delay": 0.1, "missing_cameras": "black"},
        {"fps": 45, "resample": "nearest", "drop_features": [TOP, WRIST]},
    ],
)
def test_scores_follow_other_changes_of_rows(project, keys):
    scored("a", 1, cameras=(TOP,), storage="image")
    scored("b", 2, cameras=(TOP, WRIST), storage="image")
    assert_scores_follow(project.build(**keys))


def test_scores_follow_pauses_subtasks_and_a_sample(project):
    frames = np.tile(np.arange(12), 4)
    scored(lengths=[12] * 4, extra={"arm": (np.minimum(frames, 3) + np.maximum(frames - 8, 0)).astype(np.float32)})
    Path("review.csv").write_text("episode_id,subtasks\n" + "".join(f"a#{number},2: grasp\n" for number in range(4)))

    release = project.build(trim={"idle": "arm", "below": 1, "pauses": 0.1}, review="review.csv", take=3)

    assert [states[:, 2].tolist() for states in read_episodes(release.root, STATE)] == [[0, 1, 2, 3, 8, 9, 10, 11]] * 3
    assert_scores_follow(release)


def test_a_change_of_scores_or_of_the_name_reaches_the_release(project):
    scored(change=lambda table: table.slice(0, 3))
    project.build()
    shutil.rmtree("raw/a")
    scored()
    assert_scores_follow(project.build())

    release = project.build(repo_id="lab/kitchen", sources=[{"path": "raw/a", "carry": ["scores.provenance"]}])

    assert stated(release, "dataset") == {"repo_id": "lab/kitchen", "total_episodes": 4, "total_frames": 47}
    assert stated(release, "info") == INFO
    assert 'LeRobotDataset("lab/kitchen"' in card_blocks(release, "python")[0]
    assert release.root.name == project.clean_release()
    shutil.copytree(release.root, "earlier")
    assert_scores_follow(project.build(sources=[{"path": "earlier", "exclude_episodes": [0]}]))
    assert FILE not in project.build(sources=[{"path": "raw/a", "episodes": [2]}]).manifest["files"]


def shifted(name, by):
    return lambda table: damage.replace_column(table, name, pa.array(table[name].to_numpy() + by))


def with_metadata(key, text):
    return lambda table: table.replace_schema_metadata(table.schema.metadata | {f"lerobot.scores.{key}".encode(): text})


@pytest.mark.parametrize(
    ("keys", "code", "cause"),
    [
        ({"totals": {"total_episodes": 5}}, "scores.stale", "`total_episodes` was 5, and it is now 4"),
        ({"totals": {"total_frames": None}}, "scores.invalid", "lacks `total_frames`"),
        ({"change": shifted("index", 1)}, "scores.stale", "`index` is not that of the rows of episode 0"),
        ({"change": shifted("frame_index", 1)}, "scores.stale", "frame 12 of episode 0, which has 12 frames"),
        ({"change": shifted("episode_index", -1)}, "scores.stale", "no episode -1"),
        ({"change": lambda table: table.take([0, 0])}, "scores.invalid", "frames of episode 0 do not rise"),
        ({"change": lambda table: table.take([0, 9, 1])}, "scores.invalid", "not grouped by episode"),
        ({"change": lambda table: table.drop_columns("index")}, "scores.invalid", "no int64 column `index`"),
        ({"change": lambda table: table.select([0, 1, 2])}, "scores.invalid", "no column of scores"),
        ({"kind": "datetime64[s]"}, "scores.invalid", "`sarm.progress` does not hold numbers"),
        ({"change": with_metadata("schema_version", b"2")}, "scores.invalid", "version 1"),
        ({"change": with_metadata("info", b"[]")}, "scores.invalid", "no mapping `lerobot.scores.info`"),
        ({"change": with_metadata("info", b"{")}, "file.unreadable", "not valid JSON"),
    ],
)
def test_a_file_that_does_not_fit_is_named(project, keys, code, cause):
    scored(**keys)
    said = command("check", "raw/a", status=1)
    assert all(text in said for text in (FILE, code, cause)), said


def test_a_damaged_file_stops_the_build_until_it_is_dropped(project):
    damage.truncate(scored() / FILE)
    said = refusal(project)
    assert f"{FILE}: the parquet file has no footer" in said
    skipping = project.build(on_error="skip")
    assert [finding["file"] for finding in skipping.findings("fault")] == [FILE]
    assert not (skipping.root / "scores").exists()
    del project.dataset["on_error"]

    release = paste(project, said, "drop_features")

    assert not (release.root / "scores").exists()
    assert project.record("a")["not_carried"] == [FILE]
    assert "source.unused_setting" not in release.codes("warning")


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"kind": np.float64}, "`sarm.progress` is double here, and float in a"), ({"info": {}}, "`signals`")],
)
def test_files_that_differ_in_meaning_are_refused(project, keys, cause):
    scored("a", 1)
    scored("b", 2, **keys)
    said = refusal(project)
    assert all(text in said for text in ("scores.mismatch", f"b, {FILE}", cause)), said


def test_scores_of_another_model_are_joined_only_if_accepted(project):
    scored("a", 1)
    scored("b", 2, info=INFO | {"provenance": {"model": "another"}})
    said = refusal(project, sources=[{"path": "raw/*", "carry": ["scores.provenance"]}])
    assert "scores.mixed" in said

    release = paste(project, said, "accept")

    assert_scores_follow(release)
    assert stated(release, "info") == {"signals": SIGNALS}


BUGS = {
    "untrimmed": (part, "_scores", lambda real: lambda table, rows, kind: real(table, rows - rows[0], kind)),
    "lost": (scores, "_numbered", lambda real: lambda *given: iter(list(real(*given))[1:])),
    "index": (scores, "_numbered", lambda real: lambda *given: map(shifted("index", 1), real(*given))),
    "name": (scores, "scored_as", lambda _real: lambda *_: "alice/secret"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_wrong_scores_are_not_sealed(project, monkeypatch, bug):
    scored()
    module, name, wrap = BUGS[bug]
    monkeypatch.setattr(module, name, wrap(getattr(module, name)))
    assert FILE in refusal(project, trim={"start": 0.1})
    assert not (project.results / "release").exists()
