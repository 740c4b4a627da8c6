"""What a release says of its cameras: their timing, what was not checked, and the worst episodes."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from episeal.assemble.cameras import TIMINGS, Timings
from episeal.assemble.conditions import FULL_CHECK
from episeal.assemble.merge_order import MergeOrder
from episeal.checks.cameras import MOST_REPEATED_SHARE, CameraTiming
from episeal.model.findings import EXAMPLES_SHOWN, counted, some
from episeal.model.measures import CAMERA_MEASURES
from episeal.work.build import Build
from episeal.work.contract import Examined

FAULTS = "frozen, dark or repeated stretches, swapped cameras and camera delay"


def add_camera_claims(build: Build, order: MergeOrder, examined: Examined) -> dict[str, Any]:
    """Adds the lines on cameras, and returns the keys for validation.json."""
    cameras = [name for name, camera in order.layout.cameras.items() if not camera.is_depth]
    timings = build.load(TIMINGS, Timings)
    if cameras:
        _add_lines(build, order, examined)
    delays: dict[str, dict[str, int | None]] = {}
    uncertainties: dict[str, dict[str, int | None]] = {}
    rates: dict[str, dict[str, float | None]] = {}
    for record in order.heads:
        own = {camera: timings.get(record, {}).get(camera, CameraTiming()) for camera in cameras}
        delays[record] = {camera: delay and round(1000 * delay.seconds) for camera, (delay, _) in own.items()}
        uncertainties[record] = {
            camera: delay and round(1000 * delay.uncertainty) for camera, (delay, _) in own.items()
        }
        rates[record] = {camera: timing.true_fps for camera, timing in own.items()}
    return {"camera_delay_ms": delays, "camera_delay_uncertainty_ms": uncertainties, "camera_true_fps": rates}


def _add_lines(build: Build, order: MergeOrder, examined: Examined) -> None:
    table = order.columns("record", "measures")
    measures = {name: pc.struct_field(table["measures"], name) for name in CAMERA_MEASURES}
    untraced = measures["frozen_share"].null_count
    if untraced < len(table):
        scope = f", in {counted(len(table) - untraced, 'episode')}" if untraced else ""
        examined.checked.append(f"every frame of the colour cameras for {FAULTS}{scope}")
        examined.highlights += _worst(order, {name: column.cast("float64") for name, column in measures.items()})
    if not untraced:
        return
    records = some(table["record"].filter(measures["frozen_share"].is_null()).unique().to_pylist())
    episodes = counted(untraced, "episode")
    if build.plan.dataset.check.video == "full":
        examined.not_checked.append(f"{FAULTS} in {episodes} of {records}, which have no traces of their frames")
        examined.highlights.append(f"Cameras were not judged in {records}, which have no traces of their frames.")
    else:
        examined.not_checked.append(f"{FAULTS} in {episodes} of {records} ({FULL_CHECK})")
        examined.highlights.append(f"In {episodes}, not every frame was seen. {FULL_CHECK} also finds {FAULTS}.")


def _worst(order: MergeOrder, columns: dict[str, Any]) -> list[str]:
    shares = {name: column.fill_null(0).to_numpy() for name, column in columns.items()}
    shares["repeated_share"] = np.where(shares["repeated_share"] > MOST_REPEATED_SHARE, shares["repeated_share"], 0)
    harm = np.sum(list(shares.values()), axis=0)
    faulty = np.count_nonzero(harm)
    named = []
    for index in np.argsort(-harm, kind="stable")[: min(faulty, EXAMPLES_SHOWN)].tolist():
        faults = [_in_words(name, own[index]) for name, own in shares.items() if own[index]]
        named.append(f"{order.episode(index).id} ({', '.join(faults)})")
    return [f"Camera faults in {counted(int(faulty), 'episode')}. The worst: {', '.join(named)}."] if named else []


def _in_words(measure: str, share: float) -> str:
    return "swapped" if measure == "camera_swapped" else f"{max(share, 0.01):.0%} {measure.removesuffix('_share')}"
