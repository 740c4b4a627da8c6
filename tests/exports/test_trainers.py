"""The exports for openpi, GR00T and lerobot. The expected statistics come from plain loops over the source."""

import ast
import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest

from cards import card_blocks, shell, train_options, working_copy
from damage import editing_json, set_feature, set_info
from episeal.checks.claimed_statistics import Claims
from episeal.exports import gr00t, lerobot_v21, openpi, training
from episeal.model.findings import UserError
from episeal.statistics import chunks
from motions import reach, write_motions
from project import blocks, command, faults, parse_recipe, snapshot
from recordings import STATE, TOP, describe, read_episodes, read_stamp, read_video, write_recording
from remedies import paste, refusal, warnings

pytestmark = pytest.mark.integration

NAMES = ["shoulder", "elbow", "gripper"]
LENGTHS = (9, 3, 12, 7)
SPLITS = {"train": 1, "val": {"records": "b"}}
SIX = {"mean", "std", "min", "max", "q01", "q99"}


def arm(name="a", source=1, state=NAMES, action=NAMES, groups=None, **keys):
    random = np.random.default_rng(source)
    named = {STATE: state, "action": action}
    extra = {
        key: random.normal(10 * source, 1, (sum(LENGTHS), len(names if isinstance(names, list) else NAMES))).astype(
            np.float32
        )
        for key, names in named.items()
    }
    root = write_recording(f"raw/{name}", source=source, lengths=LENGTHS, extra=extra, **{"cameras": ()} | keys)
    info = json.loads((root / "meta/info.json").read_text())
    for key, names in named.items():
        info["features"][key]["names"] = names
    (root / "meta/info.json").write_text(json.dumps(info))
    if groups:
        (root / "meta/modality.json").write_text(json.dumps(groups))
    return root


def expected_chunks(root, horizon, mask, *, padded):
    found = []
    for actions, states in zip(read_episodes(root, "action"), read_episodes(root, STATE), strict=True):
        for start in range(len(actions) if padded else len(actions) - horizon + 1):
            found.append([actions[min(start + k, len(actions) - 1)] - states[start] * mask for k in range(horizon)])
    return np.array(found)


def assert_describes(stored, values):
    expected = describe(values.reshape(len(values), -1))
    for key, numbers in stored.items():
        np.testing.assert_allclose(np.ravel(numbers), expected[key], rtol=1e-11, atol=1e-11, err_msg=key)


def entries(horizon=4, relative=NAMES[:2]):
    return [{"format": form, "horizon": horizon, "relative": relative} for form in ("openpi", "gr00t", "lerobot")]


def test_each_trainers_statistics_are_exact_and_come_from_train(project, monkeypatch):
    monkeypatch.setattr(chunks, "VALUES_IN_A_RUN", 50)
    source = arm()
    arm("b", 2)

    release = project.build(exports=entries(), splits=SPLITS)

    states = np.concatenate(read_episodes(source, STATE))
    padded, whole = (expected_chunks(source, 4, [1, 1, 0], padded=padded) for padded in (True, False))
    norm = project.export("openpi").json("assets/norm_stats.json")["norm_stats"]
    assert set(norm["state"]) == set(norm["actions"]) == {"mean", "std", "q01", "q99"}
    assert_describes(norm["state"], states)
    assert_describes(norm["actions"], padded.reshape(-1, 3))

    for_lerobot = project.export("lerobot").json("meta/stats.json")
    assert_describes(for_lerobot[STATE], states)
    assert_describes(for_lerobot["action"], whole.reshape(-1, 3))
    assert_describes(release.json("meta/stats.json")["action"], np.concatenate(read_episodes(release.root, "action")))

    export = project.export("gr00t")
    statistics = export.json("meta/stats.json")
    assert {name: set(entry) for name, entry in statistics.items()} == dict.fromkeys(
        [STATE, "action", "timestamp"], SIX
    )
    assert_describes(statistics[STATE], states)
    assert list(export.json("meta/modality.json")["action"]) == ["channels_0_to_1", "channels_2_to_2"]
    (relative,) = export.json("meta/relative_stats.json").values()
    assert np.shape(relative["mean"]) == (4, 2)
    assert_describes(relative, whole[..., :2])


@pytest.mark.parametrize("entry", entries(), ids=lambda entry: entry["format"])
@pytest.mark.parametrize("bug", ["next state", pytest.param("all episodes", marks=pytest.mark.integration)])
def test_statistics_that_were_computed_wrongly_are_not_sealed(project, monkeypatch, entry, bug):
    arm()
    arm("b", 2)
    start = training.Training.__init__

    def with_all_episodes(self, export):
        start(self, export)
        self.episodes = list(export.recording.lengths)

    def from_next_state(actions, origins, horizon, padded):
        return chunks.chunks_of(actions, np.roll(origins, -1, axis=0), horizon, padded=padded)

    if bug == "next state":
        monkeypatch.setattr(training, "chunks_of", from_next_state)
    else:
        monkeypatch.setattr(training.Training, "__init__", with_all_episodes)
    with pytest.raises(UserError, match=r"stats\.wrong"):
        project.build(exports=[entry], splits=SPLITS)
    assert not (project.results / "exports" / entry["format"]).exists()


@pytest.mark.parametrize("count", [1, 2, 101, 1000])
def test_a_small_error_in_any_statistic_is_found(count):
    random = np.random.default_rng(count)
    values = np.c_[random.normal(100, 0.003, count), random.integers(0, 2, count), np.zeros(count)]
    true = {key: np.array(numbers, float) for key, numbers in describe(values).items()}

    def wrong(stored):
        claims = Claims(stored)
        for block in np.array_split(values, min(count, 3)):
            claims.add(block)
        return list(claims.wrong())

    assert wrong(true) == []
    for key in true:
        for error in (1e-5, -1e-5, np.nan):
            for channel in np.eye(len(true[key]), dtype=bool):
                assert key in wrong(true | {key: np.where(channel, true[key] + error, true[key])})


@pytest.mark.parametrize("content", ["[]", '{"norm_stats": {"state": {"mean": "x"}}}', "{"])
def test_check_reports_broken_statistics(project, content):
    arm()
    project.build(exports="openpi")
    copy = shutil.copytree(project.export("openpi").root, project.root / "copy", copy_function=shutil.copyfile)
    (copy / "assets/norm_stats.json").write_text(content)
    assert faults(copy) & {"stats.wrong", "file.unreadable"}


ARM_GROUPS = {
    section: {"arm": {"start": 0, "end": 2}, "hand": {"start": 2, "end": 3}} for section in ("state", "action")
}
REFUSALS = [
    ("openpi", ["elbw"], {}, "no channel of `action`: did you mean `elbow`"),
    ("openpi", ["elbow"], {"state": ["a", "b", "c"]}, "no channel of `observation.state`"),
    ("openpi", ["elbow"], {"state": ["elbow", "shoulder", "gripper"]}, "subtracts by position(?s:.*)`reorder`"),
    ("lerobot", ["elbow"], {"action": None}, "have no names(?s:.*)derive"),
    ("lerobot", ["elbow"], {"state": NAMES[:2]}, r"pad\(observation.state, 3\)"),
    ("lerobot", ["j10"], {"state": ["j1", "j10"], "action": ["j1", "j10"]}, "leaves `j10` absolute too"),
    ("lerobot", ["elbow"], {}, "Set `horizon` to 12 or less"),
    ("gr00t", ["elbow"], {"groups": ARM_GROUPS}, "lacks its channel `shoulder`"),
    ("gr00t", ["arm"], {"groups": ARM_GROUPS, "state": NAMES[::-1]}, "no state group has the same channel names"),
    ("gr00t", ["leg"], {"groups": ARM_GROUPS}, "no group or channel"),
    ("gr00t", [], {"groups": {"video": {"top": {"original_key": STATE}}}}, "not a video camera"),
    ("gr00t", [], {"cameras": [TOP], "storage": "image"}, "images_to_video"),
]


@pytest.mark.parametrize(("form", "relative", "source", "expected"), REFUSALS)
def test_what_the_trainer_would_get_wrong_is_refused(project, form, relative, source, expected):
    arm(**source)
    with pytest.raises(UserError, match=expected):
        project.build(exports={"format": form, "relative": relative})


def test_splits_without_train_are_refused(project):
    arm()
    with pytest.raises(UserError, match="a split named `train`"):
        project.build(exports="openpi", splits={"all": 1})


@pytest.mark.parametrize(
    ("exports", "expected"),
    [
        ([{"format": "lerobot-v2.1", "horizon": 4}], r"exports\[0\].horizon: `horizon` means nothing"),
        ([{"format": "lerobot", "horizon": 4}], "does nothing without `relative`"),
        ([{"format": "gr00t", "version": "n1.5", "relative": "arm"}], "N1.5 has no relative actions"),
        (["openpi", {"format": "openpi", "horizon": 4}], "listed twice"),
        ([{"format": "openpi", "horizn": 4}], "did you mean `horizon`"),
        ([{"format": "openpi", "horizon": 0}], "greater than or equal to 1"),
        (["groot"], "Choose from .*gr00t"),
    ],
)
def test_mistakes_in_an_entry(exports, expected):
    with pytest.raises(UserError, match=expected):
        parse_recipe({"datasets": {"name": "set", "sources": "raw", "exports": exports}})


def test_each_setting_makes_the_export_again(project):
    arm()
    ids, entry = [], {"format": "gr00t", "horizon": 4}
    for edit in ({}, {"horizon": 3}, {"relative": ["elbow"]}, {"version": "N1.7"}):
        entry = entry | edit
        project.build(exports=[entry])
        ids.append(project.export("gr00t").root.name)
    assert len(set(ids)) == 4
    assert "linking 4 files" in project.said
    assert len(list(project.results.glob("releases/*"))) == 1


def test_gr00t_n17_gets_fingerprints_and_the_sources_groups(project):
    source = arm(groups=ARM_GROUPS)
    project.build(exports={"format": "gr00t", "version": "N1.7", "horizon": 2})

    export = project.export("gr00t")
    relative = export.json("meta/relative_stats.json")
    assert_describes(relative["hand"], expected_chunks(source, 2, 1, padded=False)[..., 2:])
    of_group = (
        b'{"action_delta_indices":[0,1],"action_key":"arm","embodiment_tag":"new_embodiment","format":"DEFAULT",'
        b'"rep":"RELATIVE","state_delta_indices":[0],"state_key":null,"type":"NON_EEF"}'
    )
    assert relative["__fingerprints__"]["arm"] == f"sha256:{hashlib.sha256(of_group).hexdigest()}"
    of_feature = hashlib.sha256(b'{"dtype":"float32","feature":"action","shape":[3]}')
    assert export.json("meta/stats.json")["__fingerprints__"]["action"] == f"sha256:{of_feature.hexdigest()}"


def test_gr00t_gets_h264(project, monkeypatch):
    write_recording("raw/a", lengths=[4, 5], codec="libsvtav1")
    write = lerobot_v21.write
    with monkeypatch.context() as patch:
        patch.setattr(gr00t.lerobot_v21, "write", lambda export, **keys: write(export, **keys | {"codec": None}))
        with pytest.raises(UserError, match=r"needs H\.264"):
            project.build(exports={"format": "gr00t", "horizon": 4})

    project.build(exports={"format": "gr00t", "horizon": 4})

    export = project.export("gr00t")
    clip = export.root / f"videos/chunk-000/{TOP}/episode_000001.mp4"
    with av.open(str(clip)) as video:
        assert video.streams.video[0].codec_context.name == "h264"
    assert list(map(read_stamp, read_video(clip))) == [[1, 1, frame, 0] for frame in range(5)]
    assert export.info["features"][TOP]["info"]["video.codec"] == "h264"
    assert "video.reencoded" not in export.codes("warning")


def test_a_trainer_that_rewrites_the_cards_working_copy_leaves_the_seal(project):
    arm(cameras=[TOP])
    arm("b", 2, cameras=[TOP])
    release = project.build(exports=[{"format": "gr00t", "horizon": 4}, "lerobot", "lerobot-v2.1"], splits=SPLITS)
    before = snapshot(project.results)

    for sealed in (release, *map(project.export, ["gr00t", "lerobot", "lerobot-v2.1"])):
        copy = Path(working_copy(sealed))
        assert list(copy.glob("data/*/*.parquet"))
        assert list(copy.glob("videos/*/*/*.mp4"))
        if sealed is release:
            assert json.loads((copy / "meta/stats.json").read_text())[STATE]["count"] == [sum(LENGTHS)]
        if copy.name == "set-gr00t":
            assert len((copy / "meta/episodes.jsonl").read_text().splitlines()) == len(LENGTHS)
        for path in [*copy.glob("meta/*.json*"), copy / "meta/relative_stats.json"]:
            path.write_text("rewritten in place")
            assert path.stat().st_mode & 0o200

    assert snapshot(project.results) == before


def test_names_stay_text_in_a_cards_commands(project):
    odd = 'it\'s "$(touch hacked)"\n```'
    groups = {section: {odd: {"start": 0, "end": 2}} for section in ("state", "action")}
    arm(state=["a1", "b1", odd], action={"motors": ["a1", "b1", odd]}, groups=groups)
    project.build(exports=entries(relative=["a1", "b1"]))

    export = project.export("lerobot")
    assert f"--policy.relative_exclude_joints={json.dumps([odd])}" in train_options(export)
    assert not Path("hacked").exists()
    assert export.info["features"]["action"]["names"] == ["a1", "b1", odd]
    (configuration,) = card_blocks(project.export("gr00t"), "python")
    assert odd in [node.value for node in ast.walk(ast.parse(configuration)) if isinstance(node, ast.Constant)]


def test_the_manuals_working_copy_shares_no_metadata_with_the_export(project):
    arm(cameras=[TOP])
    project.build(exports={"format": "gr00t", "horizon": 4})
    before = snapshot(project.results)

    shell(blocks("docs/training.md", "sh")[0].replace("kitchen", "set"))

    Path("copy/meta/stats.json").write_text("rewritten in place")
    Path("copy/meta/relative_stats.json").write_text("new")
    assert list(Path("copy").glob("videos/*/*/*.mp4"))
    assert snapshot(project.results) == before


def moving_arm(state, action):
    root = write_motions("raw/a", [(state, action)])
    for feature in (STATE, "action"):
        set_feature(root, feature, names=["a", "b", "c", "yaw", "gripper"])


@pytest.mark.parametrize("entry", entries(relative=["yaw"]), ids=lambda entry: entry["format"])
def test_a_relative_channel_that_wraps_is_refused_until_it_is_unwrapped(project, entry):
    state, action = reach(1)
    offset = np.pi - (state[0, 3] + action[0, 3]) / 2  # the two start on different sides
    for values in (state, action):
        values[:, 3] = (values[:, 3] + offset + np.pi) % (2 * np.pi) - np.pi
    moving_arm(state, action)
    entry = entry | {"relative": ["yaw", "a", "b", "c"]}
    message = refusal(project, exports=[entry])
    assert "wraps or changes its sign in yaw" in message
    release = paste(project, message, "derive")
    assert np.abs(expected_chunks(release.root, 4, 1, padded=True)).max() < 0.5


def test_relative_actions_in_another_unit_than_the_state_are_refused(project):
    state, action = reach(1)
    moving_arm(state, np.degrees(action))
    message = refusal(project, exports=entries(relative=["yaw"])[0])
    assert "`action` seems to be in degrees" in message
    paste(project, message, "derive")
    assert project.export("openpi").json("assets/norm_stats.json")["norm_stats"]["actions"]["q99"][3] < 0.5


def test_gr00ts_horizon_must_fit_the_episodes_and_the_model(project):
    arm()
    assert "Set `horizon` to 12 or less" in refusal(project, exports="gr00t")
    assert "at most 40" in refusal(project, exports={"format": "gr00t", "version": "N1.7", "horizon": 41})
    project.build(exports={"format": "gr00t", "horizon": 9})
    (found,) = warnings(project.export("gr00t"), "train.limit")
    assert "skips 2 training episodes" in found["message"]
    card = (project.export("gr00t").root / "README.md").read_text()
    assert "git checkout n1.6-release" in card
    assert "never run" in card


def test_openpis_card_claims_nothing_of_the_actions_and_warns_of_wide_vectors(project):
    arm(action=[f"joint{number}" for number in range(33)])
    project.build(exports="openpi")
    (found,) = warnings(project.export("openpi"), "train.limit")
    assert "`action` has 33 channels" in found["message"]
    card = (project.export("openpi").root / "README.md").read_text()
    assert "absolute" not in card
    assert "pass `prompt` on" in card


def three_robots():
    """The last one has no training episode."""
    roots = {"c": arm("c", 3), "a": arm(), "b": arm("b", 2)}
    for name, robot_type in zip("acb", ("../../Arm", "hand", "spare"), strict=True):
        set_info(roots[name], robot_type=robot_type)
    return {"arm": roots["a"], "hand": roots["c"]}


def test_openpi_gets_statistics_for_each_robot(project):
    robots = three_robots()
    Path("review.csv").write_text("episode_id,set_split\nc#3,val\n")

    project.build(exports=entries()[:1], splits=SPLITS, review="review.csv")

    export = project.export("openpi")
    files = {name: f"assets/robots/{name}/norm_stats.json" for name in robots}
    assert {name for name in export.manifest["files"] if "norm_stats" in name} == {*files.values(), openpi.NORM_STATS}
    for name, frames in (("arm", 31), ("hand", 24)):
        norm = export.json(files[name])["norm_stats"]
        assert_describes(norm["state"], np.concatenate(read_episodes(robots[name], STATE))[:frames])
        assert_describes(
            norm["actions"], expected_chunks(robots[name], 4, [1, 1, 0], padded=True)[:frames].reshape(-1, 3)
        )
    bounds = np.cumsum([0, *LENGTHS * 3])
    dataset = SimpleNamespace(root=export.root, episode_data_index={"from": bounds[:-1], "to": bounds[1:]})
    torch = SimpleNamespace(utils=SimpleNamespace(data=SimpleNamespace(Subset=lambda _, rows: rows)))
    exec(
        card_blocks(export, "python")[-1].replace('["arm"]', '["hand"]'), scope := {"dataset": dataset, "torch": torch}
    )
    assert scope["dataset"] == list(range(62, 86))

    copy = shutil.copytree(export.root, project.root / "copy", copy_function=shutil.copyfile)
    with editing_json(copy / "meta/robots.json") as described:
        described["robots"]["../.."] = described["robots"].pop("arm")
    assert "a robot's name" in command("check", str(copy), status=1)


@pytest.mark.parametrize("bug", [lambda own: dict(zip(own, reversed(own.values()), strict=True)), lambda _: {}])
def test_wrong_or_missing_statistics_of_a_robot_are_not_sealed(project, monkeypatch, bug):
    three_robots()
    real = openpi._episodes_of_robots
    monkeypatch.setattr(openpi, "_episodes_of_robots", lambda *given: bug(real(*given)))
    with pytest.raises(UserError, match=r"stats\.wrong"):
        project.build(exports="openpi", splits=SPLITS)
