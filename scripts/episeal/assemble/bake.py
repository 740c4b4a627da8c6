"""meta/bake.json, which says how simulator episodes became this dataset. It is merged from the records' notes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from episeal.assemble.merge_order import Head, MergeOrder
from episeal.convert.agreement import difference
from episeal.formats.sim.episode_files import SIMULATOR
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.recipe.encoding import Encoding
from episeal.storage import files
from episeal.transforms.control import FORMULAS
from episeal.work.build import Build

FILE = "meta/bake.json"


def _leaves(value: Any, path: str) -> dict[str, Any]:
    if isinstance(value, dict):
        # Older recordings lack control_dt, which follows from the other keys.
        parts = {f"{path}.{key}": part for key, part in value.items() if key != "control_dt"}
    elif isinstance(value, list) and any(isinstance(part, dict) for part in value):
        parts = {f"{path}[{i}]": part for i, part in enumerate(value)}
    else:
        return {path: float(value) if type(value) is int else value}
    return {name: leaf for inner, part in parts.items() for name, leaf in _leaves(part, inner).items()}


def controller_differences(bakes: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Yields the differences between controllers, under which equal actions mean different things."""
    laws = {
        record: _leaves(bake["controller"], "controller") | {"control_space": bake["control_space"]}
        for record, bake in bakes.items()
    }
    first = next(iter(laws.values()), {})
    for key in dict.fromkeys(key for law in laws.values() for key in (*law, *first) if law.get(key) != first.get(key)):
        if found := difference(key, {record: law.get(key) for record, law in laws.items()}):
            yield found


def report_controllers(heads: dict[str, Head], findings: Findings) -> None:
    remedy = "Build one dataset for each controller by using `batches`, or `exclude` the records that differ."
    for found in controller_differences({record: head.bake for record, head in heads.items() if head.bake}):
        findings.add(Code.SOURCE_MISMATCH, found, remedy=remedy)


def _folder(record: str) -> str:
    """Returns an episode's folder below the campaign's name, so that it is the same on any machine."""
    *campaign, batch, episode = ["", *record.split("/")]
    return "/".join([*campaign[1:], "data", batch, episode]) if campaign[1:] else record


def _encoder(build: Build, order: MergeOrder, made: Counter[str]) -> dict[str, Any]:
    pieces = [piece for file in order.videos for piece in file.pieces if order.heads[piece.record].bake]
    encoded = [piece for piece in pieces if piece.made == "encoded"]
    described = dict.fromkeys(("vcodec", "pix_fmt", "crf", "g", "gop_seconds", "preset"))
    for piece in (encoded or pieces)[:1]:
        described |= {"vcodec": piece.stream.codec, "pix_fmt": piece.stream.pix_fmt}
    if encoded:
        encoding = build.plan.dataset.encoding or Encoding()
        interval = encoding.keyframe_interval
        described |= {
            "crf": encoding.crf,
            "g": interval,
            "gop_seconds": interval / order.layout.fps,
            "preset": encoding.speed,
        }
        if any(order.heads[piece.record].is_gpu_encoded for piece in encoded):
            described |= {"crf": None, "preset": None}  # NVENC has neither
    return described | {
        "note": f"{made['encoded']} of {made.total()} clips were encoded; any others are the renders, unchanged"
    }


def _outdated(order: MergeOrder, bake: dict[str, Any]) -> dict[str, Any]:
    """Returns overrides for the notes on state and action, which become null once a transform changes them."""
    layout = order.layout
    outdated: dict[str, Any] = {}
    for word, name, meanings in (("state", "observation.state", ()), ("action", "action", ("control_space",))):
        names = layout.features[name].listed_names if name in layout.features else bake[f"{word}_names"]
        is_derived = any(head.formulas.get(name) not in (None, *FORMULAS.values()) for head in order.heads.values())
        if is_derived or names != bake[f"{word}_names"]:
            outdated |= {f"{word}_names": names or None, f"{word}_parts": None}
        if is_derived:
            outdated |= dict.fromkeys(["gripper", *meanings])
    return outdated


def write_bake(build: Build, order: MergeOrder) -> None:
    if not any(summary.format.startswith(SIMULATOR) for summary in build.summaries):
        return
    if not (bakes := {record: head.bake for record, head in order.heads.items() if head.bake}):
        return
    episodes, looks, made, dropped_ticks, longest = [], dict[str | None, None](), Counter[str](), 0, 0
    for kept in order.episodes():
        episodes.append(_folder(kept.record) if kept.record in bakes else kept.id)
        longest = max([longest, *(start + kept.frames for _, start in kept.videos.values())])
        if kept.record in bakes:
            looks[kept.look] = None
            made.update(clip.made for clip in kept.clips.values())
            dropped_ticks += len(kept.notes.get("dropped_ticks", ()))

    first, fps, limits = next(iter(bakes.values())), order.layout.fps, build.plan.dataset.join_videos
    content = {
        "control_space": first["control_space"],
        "control_freq_hz": float(fps),
        "origin": ["sim"],
        "robot_type": order.layout.robot_type,
        **{key: first[key] for key in ("state_names", "action_names", "state_parts", "action_parts")},
        "gripper": "closedness in [0,1]: 0 = fully open, 1 = fully closed",
        "idle_filter": {"enabled": any(bake["idle_filter"] for bake in bakes.values()), "dropped_ticks": dropped_ticks},
        "video_encoder": _encoder(build, order, made),
        "video_files": {
            "max_seconds": limits and limits.seconds,
            "size_mb": limits and limits.size_mb,
            "longest_s": longest / fps,
            "files": len(order.videos),
            "joined_files": sum(bool(file.key) for file in order.videos),
        },
        "workers": None,
        "raw_command": "raw_command" in order.layout.features,
        "controller": first["controller"],
        "mid_solve_controller_changes": [
            _folder(record) for record, bake in bakes.items() if bake["controller_changes"]
        ],
        "episodes": episodes,
        "git_shas": sorted({bake["git_sha"] for bake in bakes.values()}),
        "created": build.plan.date,
    }
    if len(looks) > 1:
        note = f"the same rows appear once for each look ({', '.join(map(str, looks))}), with different images"
        content["looks"] = {"count": len(looks), "note": note}
    files.write_json(build.staging / FILE, content | _outdated(order, first) | {"format_version": 1})
