"""Real trainers and loaders follow the cards of a trimmed and derived release of real recordings."""

import contextlib
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest

from cards import card_blocks, shell, train_options, working_copy
from project import Project, faults
from recordings import STATE, TOP, read_episodes, read_video

pytestmark = pytest.mark.xdist_group("training")

JOINTS = [f"joint_{number}" for number in range(6)]
HORIZON = 10
GRASP_FRAME = 67
SMALL_ACT = (
    "--policy.device=cpu --policy.pretrained_backbone_weights=null --policy.dim_model=32 --policy.dim_feedforward=64 "
    "--policy.n_encoder_layers=1 --policy.n_vae_encoder_layers=1 --policy.chunk_size=10 --policy.n_action_steps=10 "
    "--steps=3 --batch_size=2 --num_workers=0 --log_freq=1"
)


@pytest.fixture(scope="module")
def built(data, tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("training")):
        project = Project(Path.cwd())
        # With the first episode left out of `train`, an episode's number is not its position there.
        rows = ["cr5-lab#0,val,", f'cr5-lab#1,train,"0: reach\n{GRASP_FRAME}: grasp"', "cr5-lab#2,train,"]
        Path("review.csv").write_text("\n".join(["episode_id,set_split,subtasks", *rows]))
        project.build(
            review="review.csv",
            sources=[{"path": str(data / "real/cr5-lab"), "episodes": [0, 1, 2]}],
            trim={"idle": STATE, "below": 0.01, "margin": 0.2},
            derive={
                STATE: {"value": f'concat({STATE}, action["gripper"])', "names": [*JOINTS, "gripper"]},
                "action": f"next({STATE})",
            },
            last_row="drop",
            resize={TOP: [48, 64]},
            splits={"train": 0.6, "val": 0.4},
            exports=[
                {"format": "openpi", "horizon": HORIZON, "relative": JOINTS},
                {"format": "gr00t", "horizon": HORIZON, "version": "N1"},
                {"format": "lerobot", "horizon": HORIZON, "relative": JOINTS},
            ],
        )
    assert project.release.validation["trimmed_frames"]
    assert train_of(project) == [1, 2]
    return project


@pytest.fixture
def trainers(readers, project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(readers / "trainers"))
    monkeypatch.setenv("PATH", str(readers / "lerobot/bin"), prepend=os.pathsep)
    monkeypatch.setenv("HF_HOME", str(project.root / "hub"))
    for name in ("HF_HUB_OFFLINE", "NO_ALBUMENTATIONS_UPDATE", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "1")


def train_of(project):
    return project.release.json("meta/splits/train.json")


def training_frames(project, feature):
    episodes = read_episodes(project.release.root, feature)
    return np.concatenate([episodes[number] for number in train_of(project)])


def test_lerobot_trains_act_with_the_releases_card(built, trainers):
    copy, train = card_blocks(built.release, "sh")

    said = shell(f"{copy.rstrip()} && {train.rstrip()} {SMALL_ACT}")

    losses = [float(loss) for loss in re.findall(r"\bloss:(\S+)", said)]
    assert len(losses) == 3
    assert np.isfinite(losses).all()
    checkpoint = Path("outputs/set/checkpoints/last/pretrained_model")
    assert json.loads((checkpoint / "train_config.json").read_text())["dataset"]["episodes"] == train_of(built)
    (normaliser,) = checkpoint.glob("policy_postprocessor*.safetensors")
    mean = read_tensor(normaliser, "action.mean")
    np.testing.assert_allclose(mean, training_frames(built, "action").mean(axis=0), rtol=1e-5)
    assert faults(built.release.root) == set()


def test_lerobot_finds_each_rows_subtask(built, in_reader):
    lengths = [episode["frames"] for episode in built.release.manifest["episodes"]]
    reaching = GRASP_FRAME - int(built.release.sheet[1]["first_source_frame"])
    assert 0 < reaching < lengths[1]

    read = in_reader("lerobot", "read_subtasks.py", built.release.root)

    assert read == [
        [None] * lengths[0],
        ["reach"] * reaching + ["grasp"] * (lengths[1] - reaching),
        [None] * lengths[2],
    ]


def read_tensor(path, name):
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    first, last = json.loads(content[8:start])[name]["data_offsets"]
    return np.frombuffer(content[start + first : start + last], np.float32)


def test_relative_statistics_agree_with_lerobots_own(built, trainers, in_reader):
    export = built.export("lerobot")
    options = train_options(export, DATASET=working_copy(export))

    read = in_reader("lerobot", "relative_statistics.py", *options)

    ours, theirs = read["loaded"], read["computed"]
    assert ours.keys() == theirs.keys()
    assert ours["count"] == theirs["count"]
    ranges = np.subtract(ours["max"], ours["min"])
    for key in ours.keys() - {"count"}:  # lerobot sums in float32, and estimates quantiles from a histogram
        slack = (0.02 if key.startswith("q") else 1e-4) * ranges + 1e-6
        assert (np.abs(np.subtract(ours[key], theirs[key])) <= slack).all(), key


def test_gr00t_n1_reads_its_export(built, trainers, in_reader, monkeypatch):
    export = built.export("gr00t")
    monkeypatch.setenv("DATASET", copy := working_copy(export))

    task_key = '"annotation.human.task_description"'
    lines = card_blocks(export, "python")[0].replace(task_key, f'{task_key}, "annotation.human.subtask"')

    read = in_reader("lerobot", "read_gr00t.py", lines)

    assert read["decoder"] == "decord"
    assert read["steps"] == len(training_frames(built, STATE))
    assert sorted({item["episode"] for item in read["items"]}) == train_of(built)
    assert Path(copy, "meta/stats.json").read_bytes() == (export.root / "meta/stats.json").read_bytes()
    mean = read["statistics"]["action"]["action"]["mean"]
    np.testing.assert_allclose(mean, training_frames(built, "action").mean(axis=0))
    states, actions = (read_episodes(built.release.root, name) for name in (STATE, "action"))
    for item in read["items"]:
        number, step = item["episode"], item["step"]
        assert item["state.state"] == [states[number][step].tolist()]
        assert item["action.action"] == actions[number].take(range(step, step + HORIZON), axis=0, mode="clip").tolist()
        assert item["annotation.human.task_description"] == built.release.manifest["episodes"][number]["tasks"]
        subtask = ["grasp" if step else "reach"] if number == 1 else item["annotation.human.task_description"]
        assert item["annotation.human.subtask"] == subtask
        image = read_video(export.root / f"videos/chunk-000/{TOP}/episode_{number:06d}.mp4")[step]
        np.testing.assert_allclose(item["video.top"], image.mean(axis=(0, 1)), atol=2)


def test_openpis_statistics_are_those_of_the_chunks_that_lerobot_033_gives(built, project, in_reader, monkeypatch):
    export = built.export("openpi")
    monkeypatch.setenv("HF_LEROBOT_HOME", str(project.root / "home"))
    shell(card_blocks(export, "sh")[0])
    _, with_mask, subset = card_blocks(export, "python")

    read = in_reader("lerobot21", "read_chunks.py", "local/set", str(HORIZON), subset)

    mask = json.loads(with_mask.splitlines()[0].removeprefix("mask = ").lower())
    states, actions = np.array(read[STATE]), np.array(read["action"])
    actions[..., : len(mask)] -= np.where(mask, states[:, : len(mask)], 0)[:, None]
    stored = export.json("assets/norm_stats.json")["norm_stats"]
    for name, values in (("state", states), ("actions", actions.reshape(-1, 7))):
        expected = [values.mean(axis=0), values.std(axis=0), *np.quantile(values, [0.01, 0.99], axis=0)]
        np.testing.assert_allclose([stored[name][key] for key in ("mean", "std", "q01", "q99")], expected, atol=1e-9)
