"""meta/bake.json: how simulator episodes became this dataset. It is joined from what each record noted."""

from typing import Any

from episeal.formats.lerobot.writer import VIDEO_FILE_MIB
from episeal.formats.sim.episode_files import BAKE
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.agreement import difference
from episeal.kinds.lerobot.cutting import LONGEST_CUT_SECONDS
from episeal.kinds.lerobot.merge_order import Member, MergeOrder
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.manifest import episode_id
from episeal.recipe.encoding import Encoding
from episeal.storage import files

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


def report_controllers(order: MergeOrder, findings: Findings) -> None:
    """Equal actions mean different things under different controllers."""
    laws = {
        record: _leaves(bake["controller"], "controller") | {"control_space": bake["control_space"]}
        for record, payload in order.payloads.items()
        if (bake := payload.documents.get(BAKE))
    }
    first = next(iter(laws.values()), {})
    for key in dict.fromkeys(key for law in laws.values() for key in (*law, *first) if law.get(key) != first.get(key)):
        if found := difference(key, {record: law.get(key) for record, law in laws.items()}):
            remedy = "Build one dataset for each controller, choosing with `batches`, or `exclude` the odd records."
            findings.add(Code.SOURCE_MISMATCH, found, remedy=remedy)


def _folder(member: Member) -> str:
    """Below the campaign's name, so that it is the same on any machine."""
    if BAKE not in member.payload.documents:
        return episode_id(member.record.id, member.kept.number)
    *campaign, batch, episode = member.record.id.split("/")
    return "/".join([*campaign, "data", batch, episode]) if campaign else member.record.id


def _encoder(build: Build, members: list[Member], fps: float) -> dict[str, Any]:
    clips = [(member, clip) for member in members for clip in member.kept.clips.values()]
    encoded = [(member, clip) for member, clip in clips if clip.made == "encoded"]
    described = dict.fromkeys(("vcodec", "pix_fmt", "crf", "g", "gop_seconds", "preset"))
    for member, clip in (encoded or clips)[:1]:
        stream = member.payload.streams[clip.file]
        described |= {"vcodec": stream.codec, "pix_fmt": stream.pix_fmt}
    if encoded:
        encoding = build.plan.dataset.encoding or Encoding()
        interval = encoding.keyframe_interval
        described |= {"crf": encoding.crf, "g": interval, "gop_seconds": interval / fps, "preset": encoding.speed}
        if any(member.record.is_gpu_encoded for member, _ in encoded):
            described |= {"crf": None, "preset": None}  # NVENC has neither
    return described | {
        "note": f"{len(encoded)} of {len(clips)} clips were encoded; any others are the renders, unchanged"
    }


def write_bake(build: Build, order: MergeOrder) -> None:
    baked = [(member, bake) for member in order.members if (bake := member.payload.documents.get(BAKE))]
    if not baked:
        return
    first, fps, members = baked[0][1], order.layout.fps, [member for member, _ in baked]
    looks = list(dict.fromkeys(member.kept.look for member in members))
    longest = max(member.kept.frames for member in members) / fps
    content = {
        "control_space": first["control_space"],
        "control_freq_hz": float(fps),
        "origin": ["sim"],
        "robot_type": order.layout.robot_type,
        **{key: first[key] for key in ("state_names", "action_names", "state_parts", "action_parts")},
        "gripper": "closedness in [0,1]: 0 = fully open, 1 = fully closed",
        "idle_filter": {
            "enabled": any(bake["idle_filter"] for _, bake in baked),
            "dropped_ticks": sum(len(member.kept.notes.get("dropped_ticks", ())) for member in members),
        },
        "video_encoder": _encoder(build, members, fps),
        "video_files": {"max_seconds": LONGEST_CUT_SECONDS, "size_mb": VIDEO_FILE_MIB, "longest_s": longest},
        "workers": None,
        "raw_command": "raw_command" in order.layout.features,
        "controller": first["controller"],
        "mid_solve_controller_changes": list(
            dict.fromkeys(_folder(m) for m, bake in baked if bake["controller_changes"])
        ),
        "episodes": [_folder(member) for member in order.members],
        "git_shas": sorted({bake["git_sha"] for _, bake in baked}),
        "created": build.plan.date,
    }
    if len(looks) > 1:
        note = f"the same rows appear once for each look ({', '.join(map(str, looks))}), with other pictures"
        content["looks"] = {"count": len(looks), "note": note}
    files.write_json(build.staging / FILE, content | {"format_version": 1})
