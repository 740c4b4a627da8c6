"""What a release may say of its proof, feature by feature."""

from typing import Any, get_args

from episeal.kinds.contract import Examined
from episeal.kinds.lerobot.merge_order import MergeOrder
from episeal.model.findings import some
from episeal.model.manifest import FeatureProof

WEAKEST_LAST: tuple[FeatureProof, ...] = get_args(FeatureProof)


def feature_proofs(order: MergeOrder) -> dict[str, FeatureProof]:
    """Each feature gets the weakest word of any of its episodes that were compared with their source."""
    words: dict[str, set[FeatureProof]] = {}
    for member in order.members:
        for name, word in (member.payload.proof or {}).items():
            clip = member.kept.clips.get(name)
            words.setdefault(name, set()).add("encoded" if clip and clip.made == "encoded" else word)
    return {name: max(words[name], key=WEAKEST_LAST.index) for name in order.layout.features if name in words}


def add_claims(order: MergeOrder, features: dict[str, FeatureProof], examined: Examined) -> dict[str, Any]:
    """Adds the lines on the comparison with the sources, and returns the keys for validation.json."""
    payloads = {member.record.id: member.payload for member in order.members}
    old = [record for record, payload in payloads.items() if payload.proof is None]
    formulas = {
        name: sorted({payload.formulas[name] for payload in payloads.values() if name in payload.formulas})
        for name, word in features.items()
        if word == "computed"
    }
    if len(old) < len(payloads):
        but = ", but for what is listed as not checked" if old or formulas else ""
        examined.checked[:0] = [
            f"each episode's rows, tasks and pictures against what the reader found in its source{but}",
            "the written rate, types, shapes and channel names against the sources'",
        ]
    if any("dropped_ticks" in member.kept.notes for member in order.members):
        examined.not_checked.insert(0, "which ticks `idle_filter` dropped; the manifest lists them")
    if old:
        names = f"{some(old)}, which episeal 0.1.0 converted and compared only with its own output"
        examined.not_checked.insert(0, f"the values, channel names and pictures of {names}")
        examined.highlights.append(f"Not compared with their sources, as episeal 0.1.0 converted them: {some(old)}.")
    return {"formulas": formulas, "records_not_compared": old}
