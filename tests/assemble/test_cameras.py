"""Camera faults in builds: findings, measures, `where`, the summary, and what is cached."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from episeal.checks.pictures import Pictures
from episeal.model import trace
from episeal.model.findings import UserError
from episeal.model.record import TRACES, part_folder
from episeal.planning import keys
from episeal.release.verification import check
from episeal.storage.plan import load_record
from episeal.storage.results import Results
from episeal.storage.traces import read_traces
from episeal.video import proved
from recordings import TOP, WRIST, read_video
from remedies import paste, warnings
from scenes import FRAMES, freeze_and_darken, swap, write_scene

pytestmark = pytest.mark.integration

FULL = {"check": {"video": "full"}}
ENCODED = {"resize": {"*": [32, 32]}, "encoding": {"codec": "h264", "preset": "ultrafast"}}


def of_cameras(release):
    codes = ("frozen", "black", "repeated", "camera_swapped", "camera_delay")
    return [finding for finding in release.findings("warning") if finding["code"].removeprefix("quality.") in codes]


def column(release, name):
    return [row[name] for row in release.sheet]


@pytest.fixture
def decoded(monkeypatch):
    """The cameras of the clips that a build's read-back decodes in full."""
    cameras, sample = [], Pictures.sample

    def watched(own, *, full):
        cameras.extend([own.camera] * full)
        return sample(own, full=full)

    monkeypatch.setattr(Pictures, "sample", watched)
    return cameras


@pytest.mark.parametrize("settings", [FULL, ENCODED])
def test_stretches_are_found_with_their_frames_and_measured(project, settings):
    write_scene("raw/a", harm=freeze_and_darken)

    release = project.build(**settings)

    frozen, dark = of_cameras(release)
    assert (frozen["code"], frozen["record"], frozen["episode"]) == ("quality.frozen", "a", 1)
    assert np.allclose(frozen["frames"], [20, 43], atol=1)
    assert (dark["code"], dark["episode"], dark["frames"]) == ("quality.black", 2, [30, 44])
    assert np.allclose(list(map(float, column(release, "frozen_share"))), [0, 0.4, 0], atol=0.04)
    assert column(release, "dark_share") == ["0.0", "0.0", "0.25"]
    assert "Camera faults in 2 episodes. The worst: a#1 (" in project.said
    assert "video: full" not in project.said
    results = Results(project.name)
    stored = load_record(results.record("a")).files[part_folder(0) + TRACES]
    traces = read_traces(results, stored.sha256)[2]
    assert traces[WRIST].brightness[30:45].max() < 10 < traces[TOP].brightness.min()


def test_a_default_build_says_what_it_did_not_check_and_refuses_a_condition_on_it(project):
    write_scene("raw/a", harm=freeze_and_darken)

    release = project.build()

    assert "frozen_share" not in release.sheet[0]
    assert release.validation["camera_delay_ms"] == {"a": {TOP: None, WRIST: None}}
    assert any("camera delay in 3 episodes of a" in line for line in release.validation["not_checked"])
    assert "`check: {video: full}` also finds" in project.said
    with pytest.raises(UserError, match=r"(?s)`camera_swapped`, not measured in a.*check: \{video: full\}"):
        project.build(where="not camera_swapped", on_error="skip")


@pytest.mark.parametrize("rests", [False, True])
def test_a_still_scene_is_a_fault_only_if_the_robot_moves(project, rests):
    def still(_number, pictures):
        pictures[TOP][:] = pictures[TOP][0]

    write_scene("raw/a", episodes=1, harm=still, rests=rests)
    for settings in ({}, FULL):
        found = of_cameras(project.build(**settings))
        assert [finding["code"] for finding in found] == ([] if rests else ["quality.frozen"])


def test_repeated_pictures_give_the_true_rate(project):
    def halve(_number, pictures):
        pictures[TOP][1::2] = pictures[TOP][::2]

    write_scene("raw/a", episodes=1, harm=halve)

    release = project.build(**FULL)

    assert {finding["code"] for finding in of_cameras(release)} == {"quality.repeated"}
    assert [one["frames"] for one in of_cameras(release) if one.get("frames")] == [pytest.approx([0, FRAMES], abs=5)]
    assert release.validation["camera_true_fps"]["a"] == pytest.approx({TOP: 15, WRIST: 30}, abs=2)


def test_where_leaves_out_an_episode_with_its_pictures_and_findings(project):
    write_scene("raw/a", harm=freeze_and_darken)
    Path("r.csv").write_text("episode_id,label.rare\na#2,yes\n")
    condition = "frozen_share + dark_share < 0.1 or label.rare"

    release = project.build(where=condition, review="r.csv", **FULL)

    left_out = release.sheet[-1]
    assert (left_out["episode_id"], left_out["status"]) == ("a#1", "filtered")
    assert left_out["reason"] == f"the recipe's `where` needs {condition}"
    assert f"Filtered: 1 episode, as {left_out['reason']}" in project.said
    assert sum(len(read_video(path)) for path in release.root.glob(f"videos/{TOP}/*/*.mp4")) == 2 * FRAMES
    assert [finding["episode"] for finding in of_cameras(release)] == [2]
    assert release.root.name == project.clean_release()


def test_a_swapped_record_is_found_against_the_rest_even_when_archived(project):
    write_scene("raw/a", episodes=1, harm=swap)
    project.build(**FULL)
    assert column(project.release, "camera_swapped") == ["False"]
    shutil.rmtree("raw/a")
    write_scene("raw/b", source=2)

    release = project.build(sources=[{"path": "raw/a", "archived": True}, "raw/b"])

    assert [(one["code"], one["record"]) for one in of_cameras(release)] == [("quality.camera_swapped", "a")]
    assert column(release, "camera_swapped") == ["True", "False", "False", "False"]


def test_an_archived_record_with_traces_of_another_version_builds_and_is_not_judged(project, monkeypatch):
    write_scene("raw/a", harm=freeze_and_darken)
    project.build(**FULL)
    shutil.rmtree("raw/a")
    monkeypatch.setattr(trace, "TRACE_VERSION", 99)
    monkeypatch.setitem(keys.VERSIONS, "release", 99)

    release = project.build(sources=[{"path": "raw/a", "archived": True}])

    assert of_cameras(release) == []
    assert "Cameras were not judged in a" in project.said


def test_encoded_clips_are_traced_by_their_proof_and_a_new_check_or_trace_encodes_nothing(
    project, monkeypatch, decoded
):
    write_scene("raw/a", episodes=2, harm=freeze_and_darken)
    first = project.build(**ENCODED).root.name
    project.chore("prune")
    monkeypatch.setattr(proved, "encode", None)

    monkeypatch.setitem(keys.VERSIONS, "video check", 99)
    assert project.build().root.name == first
    assert decoded == []

    monkeypatch.setitem(keys.VERSIONS, "trace", 99)
    monkeypatch.setattr(trace, "TRACE_VERSION", 99)
    assert project.build().root.name == first
    assert sorted(decoded) == [TOP, TOP, WRIST, WRIST]


def test_traces_of_copied_video_outlive_prune_and_edits(project, decoded):
    write_scene("raw/a", harm=freeze_and_darken)
    project.build(**FULL)
    project.chore("prune")
    decoded.clear()

    release = project.build(rename={TOP: WRIST, WRIST: TOP}, derive={"twice": "action * 2"})

    assert decoded == []
    assert WRIST in of_cameras(release)[0]["message"]
    assert release.root.name == project.clean_release()


def write_late(root, late, source=1):
    write_scene(root, episodes=2, frames=180, late=late, source=source)


def test_the_line_for_a_late_camera_allows_for_its_names_and_the_delay_that_is_set(project):
    write_late("raw/a", late=8)
    source = {"path": "raw/a", "rename": {TOP: "first"}}

    release = project.build(sources=[source], rename={"first": "second"}, delay={"second": 4 / 30}, **FULL)

    assert release.validation["camera_delay_ms"]["a"] == pytest.approx({"second": 133, WRIST: 267}, abs=20)
    assert 0 <= release.validation["camera_delay_uncertainty_ms"]["a"]["second"] < 60
    (remedy,) = {finding["remedy"] for finding in warnings(release, "quality.camera_delay")}
    assert "first: 0.2" in remedy
    assert remedy in project.said

    mended = paste(project, remedy, "delay")

    assert of_cameras(mended) == []
    assert mended.validation["camera_delay_ms"]["a"] == pytest.approx({"second": 0, WRIST: 0}, abs=20)


def test_a_record_that_is_late_alone_gets_a_line_of_its_own(project):
    write_late("raw/a", late=0)
    write_late("raw/b", late=6, source=2)

    found = of_cameras(project.build(sources=[{"path": "raw/*"}], **FULL))

    assert {(finding["code"], finding["record"]) for finding in found} == {("quality.camera_delay", "b")}
    assert of_cameras(paste(project, found[0]["remedy"], "per_record")) == []


def test_records_that_are_too_short_to_tell_get_one_line_together(project):
    for number in range(6):
        write_scene(f"raw/{number}", episodes=1, late=6, source=number)

    release = project.build(sources=[{"path": "raw/*"}], **FULL)

    assert {delays[TOP] for delays in release.validation["camera_delay_ms"].values()} == {None}
    (remedy,) = {finding["remedy"] for finding in warnings(release, "quality.camera_delay")}
    delays = paste(project, remedy, "delay") and project.dataset["sources"][0]["delay"]
    assert delays == pytest.approx({TOP: 0.2, WRIST: 0.2}, abs=0.03)
    assert of_cameras(project.release) == []


@pytest.mark.parametrize("settings", [{}, FULL])
def test_only_the_camera_of_a_resting_arm_may_be_still(project, settings):
    def still(_number, pictures):
        for own in pictures.values():
            own[:] = own[0]

    write_scene("raw/a", episodes=1, harm=still)
    state = "observation.state"
    names = [f"{side}_{joint}" for side in ("left", "right") for joint in range(5)]
    arms = {state: {"value": f"concat({state}, {state} * 0.001)", "names": names}}
    rename = {TOP: "observation.images.left_wrist", WRIST: "observation.images.right_wrist"}

    release = project.build(derive=arms, rename=rename, **settings)

    assert ["left_wrist" in finding["message"] for finding in of_cameras(release)] == [True]
    checked = check(release.root, full=bool(settings)).findings
    assert ["left_wrist" in finding.message for finding in checked if finding.code == "quality.frozen"] == [True]
