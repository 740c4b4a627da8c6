"""`episeal check --full` judges cameras, and the report shows their timing."""

import re

import numpy as np
import pytest

from episeal.release.verification import check
from recordings import TOP, WRIST
from scenes import freeze_and_darken, swap, write_scene


def warned(result, code):
    return [finding for finding in result.findings if finding.code == f"quality.{code}"]


def test_stretches_repeats_and_swaps_are_found_in_any_dataset(tmp_path):
    def harm(number, pictures):
        freeze_and_darken(number, pictures)
        if number == 3:
            swap(number, pictures)
        if number == 4:
            pictures[WRIST][1::2] = pictures[WRIST][::2]

    write_scene(tmp_path, episodes=5, harm=harm)

    result = check(tmp_path, full=True, threads=2)

    (frozen,), (dark,) = warned(result, "frozen"), warned(result, "black")
    assert frozen.episode == 1
    assert np.allclose(frozen.frames, (20, 43), atol=1)
    assert (dark.episode, dark.frames) == (2, (30, 44))
    assert [finding.episode for finding in warned(result, "camera_swapped")] == [3]
    assert {finding.episode for finding in warned(result, "repeated")} == {4}
    listed = result.as_json()
    assert [episode["dark_share"] for episode in listed["episodes"]] == [0, 0, 0.25, 0, 0]
    assert [episode["camera_swapped"] for episode in listed["episodes"]] == [False, False, False, True, False]
    assert [camera["true_fps"] for camera in listed["cameras"]] == pytest.approx([30, 27], abs=0.7)

    brief = check(tmp_path).as_json()
    assert (brief["cameras"], brief["episodes"][1]["frozen_share"]) == ([], None)
    assert any("camera delay (`--full`)" in line for line in brief["not_checked"])


@pytest.mark.parametrize("rests", [False, True])
def test_a_still_scene_is_excused_while_the_robot_rests(tmp_path, rests):
    def still(_number, pictures):
        pictures[TOP][:] = pictures[TOP][0]

    write_scene(tmp_path, episodes=1, harm=still, rests=rests)
    assert [len(warned(check(tmp_path, full=full), "frozen")) for full in (False, True)] == [int(not rests)] * 2


@pytest.mark.integration
def test_a_delay_is_measured_for_each_record_and_plotted(project):
    write_scene("raw/a", frames=120)
    write_scene("raw/b", frames=120, source=2, late=6)
    release = project.build(check={"video": "full"})

    of_source, of_release = check(project.root / "raw/b", full=True), check(release.root, full=True)

    assert f"`delay: {{{TOP}: 0." in warned(of_source, "camera_delay")[0].remedy
    assert re.search(rf"{TOP}: delay \d+ ± \d+ ms, true rate 30 fps", str(of_source))
    assert [finding.record for finding in warned(of_release, "camera_delay")] == ["b", "b"]
    delays = {figures.record: figures.delay_ms for figures in of_release.examined.cameras if figures.camera == TOP}
    assert delays == pytest.approx({"a": 0, "b": 200}, abs=20)

    lines = re.findall(r'<polyline class="\w+" transform="translate\((.*?)\)" points="(.*?)"', project.report)
    assert len(lines) == 2 * (4 + 2), "a late camera is drawn twice"
    robot, seen = (np.array([int(point.split(",")[1]) for point in points.split()]) for _, points in lines[2:4])
    assert float(lines[3][0]) == pytest.approx(-6, abs=0.6)
    assert np.corrcoef(robot[:-6], seen[6:])[0, 1] > 0.9 > np.corrcoef(robot, seen)[0, 1]
