"""How well the checks of cameras find faults that are planted in real footage. docs/cameras.md has the figures."""

import argparse
import itertools
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from camera_footage import bridge_episodes, clips_in, track_of
from camera_planting import cases_of
from episeal.checks.cameras import MOST_REPEATED_SHARE
from episeal.checks.pictures import Pictures
from episeal.model.layout import Feature
from episeal.model.trace import FRAME, Trace
from episeal.statistics.delay import DelayEvidence, delay_evidence, estimate_delay
from episeal.statistics.stretches import camera_faults
from episeal.statistics.swaps import swapped_cameras
from episeal.video.packets import Packets
from episeal.video.tracer import Tracer

SOUND = ("published", "sound", "corner", "far")
DELAYS_PER_CAMERA = 10
BRIDGE_FOR_TUNING = 12  # of its 25 episodes
LONGEST_DELAY = 0.5


class Score:
    def __init__(self, *, verbose):
        self._verbose = verbose
        self._cases = Counter()
        self._hits = Counter()

    def add(self, measure, is_hit, what, *, wanted=True):
        self._cases[measure] += 1
        self._hits[measure] += bool(is_hit)
        if self._verbose and is_hit != wanted:
            print(f"  {measure}: {what}")

    def show(self):
        for measure in sorted(self._cases):
            print(f"| {measure} | {self._hits[measure]} of {self._cases[measure]} |")


def sample_of(case, *, full):
    packets = Packets.scan(case.video, case.video.name)
    feature = Feature(dtype="video", shape=[packets.stream.height, packets.stream.width, 3])
    return Pictures(0, "camera", feature, range(len(case.rows)), packets, None).sample(full=full)


def trace_of(case, work):
    kept = work / f"{case.clip.name} {case.video.stem}.trace"
    if not (kept.exists() and (trace := Trace.from_bytes(kept.read_bytes()))):
        trace = sample_of(case, full=True).trace
        kept.write_bytes(trace.to_bytes())
    return trace


def score_three_frames(case, score):
    if case.variant not in (*SOUND, "all_frozen", "all_dark") or case.robot.is_idle.all():
        return
    sample = sample_of(case, full=False)
    if case.variant in SOUND:
        measure = f"Three frames: false warnings, {case.variant}"
        score.add(measure, sample.is_frozen or sample.is_black, case.video.name, wanted=False)
    else:
        is_found = sample.is_black if case.variant == "all_dark" else sample.is_frozen
        score.add(f"Three frames: found, {case.variant}", is_found, case.video.name)


def score_stretches(case, trace, score):
    faults = camera_faults(trace, case.robot, case.clip.fps)
    what = f"{case.clip.name}, {case.video.stem}: found {faults}"
    if case.variant in SOUND:
        is_warned = bool(faults.stretches) or (faults.repeated_share or 0) > MOST_REPEATED_SHARE
        score.add(f"Every frame: false warnings, {case.variant}", is_warned, what, wanted=False)
    elif case.variant in ("with_stretches", "all_frozen", "all_dark") and not case.robot.is_idle.all():
        for kind, first, last in case.planted:
            found = (stretch for stretch in faults.stretches if stretch.kind == kind)
            overlap = sum(max(min(last, stretch.last) - max(first, stretch.first) + 1, 0) for stretch in found)
            measure = kind if case.variant == "with_stretches" else case.variant
            score.add(f"Every frame: found, {measure}", 2 * overlap > last - first, f"{first} to {last} of {what}")
    elif case.variant == "with_repeats" and not case.robot.is_idle.all():
        share = len(case.planted) / (len(trace) - 1)
        score.add("Share of repeats: null", faults.repeated_share is None, what, wanted=False)
        if faults.repeated_share is not None:
            score.add("Share of repeats: within 0.1", abs(faults.repeated_share - share) <= 0.1, f"{share}, {what}")


def delay_with(episodes, seconds):
    """Make the pictures later, by taking each row's state from that much later."""
    evidence, fps = DelayEvidence(), episodes[0][0].clip.fps
    for case, trace in episodes:
        rows = np.arange(len(trace))
        kept = rows[1 : len(rows) - int(np.ceil(seconds * fps))]
        state = np.column_stack([np.interp(kept + seconds * fps, rows, channel) for channel in case.robot.values.T])
        frames = trace.frames[FRAME.itemsize : (len(kept) + 1) * FRAME.itemsize]
        evidence += delay_evidence(Trace(frames, trace.view), track_of(state), fps)
    return estimate_delay(evidence, fps)


def unrelated_delay(episodes, random):
    """Give each episode its own motion backwards and rolled, which no delay explains."""
    evidence, fps = DelayEvidence(), episodes[0][0].clip.fps
    for case, trace in episodes:
        steps = np.roll(case.robot.steps[::-1], random.integers(len(trace)), axis=0)
        evidence += delay_evidence(trace, track_of(np.vstack([steps[:1] * 0, steps]).cumsum(axis=0)), fps)
    return estimate_delay(evidence, fps)


def score_delays(traced, score, random):
    """A camera's own delay is not known. It is taken to be what its published clips give, or else 0."""
    by_camera = defaultdict(list)
    for case, trace in traced:
        by_camera[case.clip.record, case.clip.camera, case.variant].append((case, trace))
    for record, camera in sorted({key[:2] for key in by_camera}):
        published, encoded = by_camera[record, camera, "published"], by_camera[record, camera, "sound"]
        own, fps = delay_with(published, 0), published[0][0].clip.fps
        print(f"{record}, camera {camera}: {own}")
        for planted in random.uniform(0, LONGEST_DELAY, DELAYS_PER_CAMERA):
            found = delay_with(encoded, planted)
            what = f"{planted:.3f} s in {record} {camera}: {found}"
            score.add("Delay: null", found is None, what, wanted=False)
            if found:
                error = found.seconds - planted - (own.seconds if own else 0)
                score.add("Delay: within one frame", abs(error) * fps <= 1, what)
            invented = unrelated_delay(encoded, random)
            score.add("Delay: given for unrelated motion", invented is not None, f"{record} {invented}", wanted=False)


def view_of(pictures):
    tracer = Tracer()
    for picture in pictures:
        tracer.add(picture)
    return tracer.finish().view


def rigs_of(traced, data, *, tuning):
    """DROID and Bridge have three cameras. The other sets get two that look alike from their one view.

    No set has the usual rig, so one is put together from Bridge's fixed camera and the others' wrist cameras.
    """
    rigs = defaultdict(lambda: defaultdict(dict))
    for case, trace in traced:
        clip = case.clip
        if case.variant in ("left", "right"):
            rigs[f"{clip.record.split('-')[0]}, two crops"][clip.record, clip.episode][case.variant] = trace.view
        elif case.variant == "sound" and clip.record.startswith("droid"):
            rigs["droid"][clip.episode][clip.camera] = trace.view
    for episode, cameras in enumerate(bridge_episodes(data)):
        if (episode < BRIDGE_FOR_TUNING) == tuning:
            rigs["bridge"][episode] = {camera: view_of(pictures) for camera, pictures in cameras.items()}
    wrists = [trace.view for case, trace in traced if case.variant == "sound" and case.clip.is_on_wrist]
    for (episode, views), wrist in zip(rigs["bridge"].items(), itertools.cycle(wrists)):
        rigs["put together"][episode] = {"fixed": views["0"], "wrist": wrist}
    return {name: list(episodes.values()) for name, episodes in rigs.items() if len(episodes) >= 3}


def score_swaps(rigs, score):
    for rig, episodes in rigs.items():
        warned = {swap.place for swap in swapped_cameras(episodes)}
        for place, views in enumerate(episodes):
            score.add(f"Swaps: false warnings, {rig}", place in warned, place, wanted=False)
            for first, second in itertools.combinations(views, 2):
                crossed = views | {first: views[second], second: views[first]}
                swaps = swapped_cameras([*episodes[:place], crossed, *episodes[place + 1 :]])
                is_found = {(swap.place, swap.camera) for swap in swaps} == {(place, first), (place, second)}
                score.add(f"Swaps: found, {rig}, {first} and {second}", is_found, f"{first} and {second} in {place}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the recordings")
    parser.add_argument("work", type=Path, help="a folder in which clips and traces are kept")
    parser.add_argument("--tuning", action="store_true", help="use the recordings for tuning, and not the others")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--verbose", action="store_true", help="name each miss")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    score, traced = Score(verbose=arguments.verbose), []
    for clip in clips_in(arguments.data):
        for case in cases_of(clip, arguments.work, arguments.seed) if clip.is_for_tuning == arguments.tuning else ():
            score_three_frames(case, score)
            traced.append((case, trace_of(case, arguments.work)))
            score_stretches(*traced[-1], score)
    score_delays(traced, score, np.random.default_rng(arguments.seed))
    score_swaps(rigs_of(traced, arguments.data, tuning=arguments.tuning), score)
    score.show()


if __name__ == "__main__":
    main()
