"""What a release may claim to have verified, feature by feature."""

from collections import defaultdict
from typing import Any

from episeal.assemble.black_cameras import FLAG_FORMULA
from episeal.assemble.merge_order import MergeOrder
from episeal.model.findings import some
from episeal.model.manifest import FeatureProof, weakest
from episeal.work.contract import Examined


def feature_proofs(order: MergeOrder) -> dict[str, FeatureProof]:
    """Returns each feature's weakest proof level among the episodes that were compared with their source."""
    words: dict[str, set[FeatureProof]] = defaultdict(set)
    for head in order.heads.values():
        for name, word in (head.proof or {}).items():
            words[name].add(word)
    for file in order.videos:
        if any(piece.made in ("encoded", "black") and order.heads[piece.record].proof for piece in file.pieces):
            words[file.camera].add("encoded")
    return {name: weakest(words[name]) for name in order.layout.features if name in words}


def add_claims(order: MergeOrder, features: dict[str, FeatureProof], examined: Examined) -> dict[str, Any]:
    """Adds the lines on the comparison with the sources, and returns the keys for validation.json."""
    old = [record for record, head in order.heads.items() if head.proof is None]
    formulas = {
        name: sorted({head.formulas[name] for head in order.heads.values() if name in head.formulas})
        for name, word in features.items()
        if word == "computed"
    }
    if len(old) < len(order.heads):
        but = ", except for what is listed as not checked" if old or formulas else ""
        examined.checked[:0] = [
            f"each episode's rows, tasks and images against what the reader found in its source{but}",
            "the written rate, types, shapes and channel names against the sources'",
        ]
        examined.not_checked.insert(0, "whether the reader found all episodes, and read each one correctly")
    if further := order.totals.episode_columns.fields.names:
        examined.not_checked.insert(0, f"the episode table's {some(further)} against the sources")
    if order.totals.has_timed_streams:
        examined.checked.insert(
            0, "each row from timed streams against the sampling rule, and against the samples that it names"
        )
        examined.not_checked.insert(
            0, "where episodes from timed streams start and end, and whether their clocks were correct"
        )
    if order.totals.has_subtasks:
        examined.checked.append("each row's subtask against the review sheet's or the source's, by source frame")
    if order.totals.has_dropped_ticks:
        examined.not_checked.insert(0, "which ticks `idle_filter` dropped; the manifest lists them")
    if any(head.trusts_trim for head in order.heads.values()):
        examined.not_checked.insert(0, "which rows `trim` found idle, because it used a computed feature")
    if flags := [name for name, told in formulas.items() if FLAG_FORMULA in told]:
        examined.not_checked.insert(0, f"the black frames, which have no source and are flagged in {some(flags)}")
    if old:
        names = f"{some(old)}, which episeal 0.1.0 converted and compared only with its own output"
        examined.not_checked.insert(0, f"the values, channel names and images of {names}")
        examined.highlights.append(f"Not compared with their sources, as episeal 0.1.0 converted them: {some(old)}.")
    return {"formulas": formulas, "records_not_compared": old}
