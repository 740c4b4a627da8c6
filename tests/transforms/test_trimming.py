"""`trim`, and `fps` with `resample`: which rows stay, and that each keeps its picture."""

from fractions import Fraction

import numpy as np
import pytest

from episeal.model.findings import UserError
from episeal.video import proved
from recordings import STATE, TOP, assert_stamps_agree, read_episodes, write_recording

# Row 3 is the first that moves towards its next row, and row 8 the last. The rows between them rest.
PAUSING = [0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2.01, 2.01]


def kept_frames(release):
    return [state[:, 2].astype(int).tolist() for state in read_episodes(release.root, STATE)]


@pytest.mark.parametrize(
    ("trim", "first", "last"),
    [
        ({"idle": "arm", "below": 0.5}, 3, 9),
        ({"idle": "arm", "below": 0}, 3, 11),
        ({"idle": "arm", "below": 0.5, "margin": 0.2}, 1, 11),
        ({"idle": "arm", "below": 0.5, "ends": "end"}, 0, 9),
        ({"idle": "arm", "below": 0.5, "start": 0.5, "end": 0.1}, 8, 9),
    ],
)
def test_trimming_keeps_one_span_and_encodes_nothing(project, monkeypatch, trim, first, last):
    arm = np.array([*PAUSING, *[5] * 13, *PAUSING], np.float32)
    write_recording("raw/a", fps=10, lengths=[13] * 3, extra={"arm": arm}, gop=2)
    monkeypatch.setattr(proved, "encode", None)

    release = project.build(trim=trim)

    assert kept_frames(release) == [list(range(first, last + 1))] * 2
    assert assert_stamps_agree(release.root) == [(1, 0), (1, 2)]
    sheet = {row["episode_id"]: row for row in release.sheet}
    assert (sheet["a#2"]["first_source_frame"], sheet["a#2"]["last_source_frame"]) == (str(first), str(last))
    assert "finds `arm` idle throughout" in sheet["a#1"]["reason"]
    assert set(release.validation["proof"].values()) == {"copied"}


def test_a_renamed_reward_is_still_a_reward(project):
    write_recording("raw/a", cameras=(), lengths=[12], extra={"next.reward": np.full(12, 0.5)})
    assert "trim.flag_lost" in project.build(rename={"next.reward": "score"}, trim={"end": 0.1}).codes("warning")


def test_min_frames_counts_what_trimming_leaves(project):
    write_recording("raw/a", cameras=())
    release = project.build(trim={"start": 0.1}, min_frames=9)
    assert [row["episode_id"] for row in release.sheet if row["status"] == "included"] == ["a#0", "a#1", "a#3"]


@pytest.mark.parametrize(
    ("rates", "fps"), [((50, 30), 30), ((20, 30), 30), ((Fraction(2997, 100), Fraction(30000, 1001)), 29.97)]
)
def test_each_new_row_is_the_nearest_with_its_own_picture(project, rates, fps):
    for source, rate in enumerate(rates):
        write_recording(f"raw/{source}", source=source, fps=rate, lengths=[21])
    with pytest.raises(UserError, match="resample"):
        project.build()

    release = project.build(fps=fps, resample="nearest")

    shifts = []
    for rate, frames in zip(rates, kept_frames(release), strict=True):
        distances = np.abs(np.arange(21) / float(rate) - np.arange(len(frames))[:, None] / fps).round(10)
        assert frames == distances.argmin(axis=1).tolist()
        assert abs(len(frames) / fps - 21 / rate) <= 1 / fps
        shifts.append(distances.min(axis=1).max())
    assert len(assert_stamps_agree(release.root)) == 2
    assert release.validation["max_resampling_shift_s"] == pytest.approx(max(shifts), abs=1e-6)
    assert release.info["features"][TOP]["info"]["video.fps"] == release.info["fps"] == fps


def test_the_rate_changes_after_the_trim_and_before_derive(project):
    write_recording("raw/a", lengths=[14])
    derive = {"step": f'next({STATE}["frame"]) - {STATE}["frame"]'}
    release = project.build(trim={"start": 1 / 30}, fps=10, derive=derive, last_row="drop")
    assert kept_frames(release) == [[1, 4, 7, 10]]
    assert read_episodes(release.root, "step")[0].tolist() == [3] * 4
    assert assert_stamps_agree(release.root) == [(1, 0)]
