"""Stretches, repeats, delay and swaps, in films of a bright arm that moves over a textured table."""

import numpy as np
import pytest

from episeal.checks.pictures import Pictures
from episeal.model.layout import Feature
from episeal.recipe.encoding import Encoding
from episeal.statistics.delay import DelayEvidence, delay_evidence, estimate_delay
from episeal.statistics.motion import Track
from episeal.statistics.stretches import Stretch, camera_faults
from episeal.statistics.swaps import Swap, swapped_cameras
from episeal.video.encode import encode
from episeal.video.packets import Packets
from episeal.video.tracer import Tracer

FPS = 20
SWEEP = np.linspace(0, 110, 60)
PAUSING = np.concatenate([SWEEP[:30], [SWEEP[30]] * 30, SWEEP[30:]])


def film(places, scene=0, arm=16):
    table = np.random.default_rng(scene).integers(40, 140, (12, 16)).repeat(8, axis=0).repeat(8, axis=1)
    pictures = np.array([table] * len(places), np.float64)
    for picture, place in zip(pictures, places, strict=True):
        covered = np.minimum(np.arange(128) + 1 - place, place + arm - np.arange(128)).clip(0, 1)
        picture[40 : 40 + arm] += covered * (250 - picture[40 : 40 + arm])
    return pictures.astype(np.uint8)


def traced(pictures):
    tracer = Tracer()
    for picture in pictures:
        tracer.add(picture)
    return tracer.finish()


def robot(places):
    values = np.array(places, np.float64)[:, None]
    return Track(values, values)


def stretches(pictures, places):
    return camera_faults(traced(pictures), robot(places), FPS).stretches


def in_the_dark(pictures):
    return (pictures * 0.03 + np.random.default_rng(0).normal(6, 8, pictures.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("first", "last"), [(20, 29), (1, 15), (45, 59), (0, 59)])
def test_a_freeze_is_found_with_its_frames(first, last):
    pictures = film(SWEEP)
    pictures[first : last + 1] = pictures[max(first - 1, 0)]
    assert stretches(pictures, SWEEP) == [Stretch("frozen", first, last)]


def test_joints_at_half_the_rate_do_not_hide_a_freeze():
    pictures = film(SWEEP)
    pictures[20:30] = pictures[19]
    assert stretches(pictures, SWEEP[::2].repeat(2)) == [Stretch("frozen", 20, 29)]


def test_noise_does_not_hide_darkness():
    pictures = film(SWEEP)
    pictures[20:30] = in_the_dark(pictures[20:30])
    assert stretches(pictures, SWEEP) == [Stretch("dark", 20, 29)]


def test_a_resting_robot_a_late_camera_and_an_arm_out_of_view_are_no_faults():
    leaving = 150 - 100 * np.cos(np.linspace(0, 2 * np.pi, 120))
    assert stretches(film(PAUSING), PAUSING) == []
    assert stretches(film(PAUSING[:-10]), PAUSING[10:]) == []
    assert stretches(film(leaving), leaving) == []


def test_without_a_robot_only_a_camera_that_never_changes_is_frozen():
    assert camera_faults(traced(film(PAUSING)), None, FPS).stretches == []
    assert camera_faults(traced(film([5] * 20)), None, FPS).stretches == [Stretch("frozen", 0, 19)]


def test_repeats_give_the_true_rate():
    faults = camera_faults(traced(film(SWEEP[::2].repeat(2))), robot(SWEEP), FPS)
    assert faults.true_rate(FPS) == pytest.approx(10, abs=0.5)
    assert [stretch.kind for stretch in faults.stretches] == ["repeated"]
    assert camera_faults(traced(film(SWEEP)), robot(SWEEP), FPS).true_rate(FPS) == FPS
    assert camera_faults(traced(film([5] * 60)), robot([5] * 60), FPS).true_rate(FPS) is None


def wandering(seed, seconds):
    random = np.random.default_rng(seed)
    times = np.cumsum(random.uniform(0.3, 1, 40)) - 2
    return np.interp(seconds, times, random.uniform(0, 110, 20).repeat(2))


def evidence_of(filmed, measured):
    return delay_evidence(traced(film(filmed)), robot(measured), FPS)


@pytest.mark.parametrize("delay", [0, 0.16, 0.5, -0.3])
def test_a_delay_is_measured_from_parts_in_any_order(delay):
    seconds = np.arange(160) / FPS
    parts = [evidence_of(wandering(seed, seconds - delay), wandering(seed, seconds)) for seed in range(3)]
    pooled = sum(parts, DelayEvidence())
    assert np.array_equal(pooled.sums, (parts[2] + parts[1] + parts[0]).sums)
    found = estimate_delay(pooled, FPS)
    assert found.seconds == pytest.approx(delay, abs=0.5 / FPS)
    assert found.needs_mending(FPS) == (delay != 0)


def test_the_wobble_of_resting_joints_does_not_move_the_delay():
    seconds = np.arange(300) / FPS
    joints = np.zeros((len(seconds), 6))
    joints[:, 0] = wandering(1, seconds) / 200
    joints[:, 1] = wandering(1, seconds - 0.4) / 70_000
    joints[:, 2] = wandering(1, seconds - 0.4) / 70_000
    trace = traced(film(wandering(1, seconds - 0.15)))
    found = estimate_delay(delay_evidence(trace, Track(joints, joints), FPS), FPS)
    assert found.seconds == pytest.approx(0.15, abs=0.5 / FPS)


def test_periodic_or_unrelated_motion_gives_no_delay():
    seconds = np.arange(300) / FPS
    periodic = evidence_of(50 + 20 * np.sin(5 * (seconds - 0.2)), 50 + 20 * np.sin(5 * seconds))
    assert estimate_delay(periodic, FPS) is None
    assert estimate_delay(evidence_of(wandering(1, seconds), wandering(2, seconds)), FPS) is None
    assert estimate_delay(DelayEvidence(), FPS) is None


def views(episode, **scenes):
    return {camera: traced(film([7 * episode % 100], scene)).view for camera, scene in scenes.items()}


@pytest.mark.parametrize("crossed", [[], [0], [1, 4], [3, 4, 5]])
def test_the_minority_is_swapped_and_in_a_tie_the_later_episodes(crossed):
    episodes = [views(place, a=1, b=0, c=2) if place in crossed else views(place, a=0, b=1, c=2) for place in range(6)]
    assert swapped_cameras(episodes) == [Swap(place, *pair) for place in crossed for pair in ("ab", "ba")]


def test_three_cameras_may_change_places_in_a_large_dataset():
    episodes = [views(0, a=0, b=1, c=2)] * 700
    episodes[601] = views(1, a=1, b=2, c=0)
    assert swapped_cameras(episodes) == [Swap(601, "a", "b"), Swap(601, "b", "c"), Swap(601, "c", "a")]


def test_new_scenes_and_equal_views_are_no_swaps():
    assert swapped_cameras([views(place, a=2 * place, b=2 * place + 1) for place in range(40)]) == []
    assert swapped_cameras([views(place, a=0, b=0) for place in range(5)]) == []


def test_a_wrist_camera_is_known_in_any_scene():
    def of_scene(scene):
        panning = [np.roll(film([0], 50 + scene)[0], 3 * frame, axis=1) for frame in range(20)]
        return traced(film(SWEEP[::3], scene)).view, traced(panning).view

    episodes = [dict(zip("ba" if scene == 2 else "ab", of_scene(scene), strict=True)) for scene in range(6)]
    assert swapped_cameras(episodes) == [Swap(2, "a", "b"), Swap(2, "b", "a")]


@pytest.mark.parametrize(
    ("pictures", "is_frozen", "is_black"),
    [
        (film([30] * 21) + np.random.default_rng(0).integers(0, 25, (96, 128), np.uint8), True, False),
        (film(np.linspace(30, 40, 21), arm=4), False, False),
        (in_the_dark(film(SWEEP[:21])), False, True),
    ],
    ids=["frozen", "a small arm", "dark"],
)
def test_three_frames_are_judged_despite_coarse_coding(tmp_path, pictures, is_frozen, is_black):
    coarse = Encoding(codec="h264", quality=33, keyframe_interval=7)
    encode((np.dstack([picture] * 3) for picture in pictures), tmp_path / "clip.mp4", FPS, coarse)
    packets = Packets.scan(tmp_path / "clip.mp4", "clip.mp4")
    sample = Pictures(0, "top", Feature(dtype="video", shape=[96, 128, 3]), range(21), packets, None).sample(full=False)
    assert (sample.is_frozen, sample.is_black) == (is_frozen, is_black)
