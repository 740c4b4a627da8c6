"""Episode numbers in the recipe or the review sheet that a record turns out to lack."""

import bisect
import math
from collections.abc import Iterator

from episeal.model.names import matches_record
from episeal.model.number_ranges import Listed, ends_of
from episeal.model.record import Record
from episeal.recipe.mistakes import Mistake
from episeal.storage.plan import Entry, Plan


def _is_damaged(record: Record) -> bool:
    return any(fault.episode is None for fault in record.faults) or all(e.frames is None for e in record.episodes)


def _has_any(ordered: list[int], listed: Listed) -> bool:
    first, last = ends_of(listed)
    return bisect.bisect_left(ordered, first) < bisect.bisect_right(ordered, last)


def unknown_episodes(plan: Plan, entry: Entry, record: Record) -> Iterator[Mistake]:
    """Yield a mistake for each episode number that the record lacks, and each range of which it has none.

    A damaged source is skipped, as it may only seem to lack them.
    """
    source, known = plan.source_of(entry), {episode.number for episode in record.episodes}
    if _is_damaged(record):
        return
    for number in sorted(entry.decisions.keys() - known):
        where = f"{plan.dataset.review}, row {entry.decisions[number].row}"
        yield Mistake(None, f"{where}: {record.id} has no episode {number}. Correct `{record.id}#{number}`.")
    ordered = sorted(known)
    for key in ("episodes", "exclude_episodes", "relabel"):
        layers = plan.dataset.sources[entry.source].overrides_of(entry.id).items()
        for listed in dict.fromkeys(getattr(source, key) or ()):
            if listed in entry.decisions or _has_any(ordered, listed):
                continue
            own = [name for name, one in layers if listed in (getattr(one, key) or ())]
            location = ("sources", entry.source, *(("per_record", own[-1]) if own else ()), key)
            yield Mistake(location, f"{record.id} has no episode {listed}. Correct the number in `{key}`.")


def overlong_ranges(plan: Plan, entry: Entry, record: Record) -> Iterator[str]:
    """Yield a warning for each range that ends after the record's last episode."""
    if _is_damaged(record):
        return
    for key in ("episodes", "exclude_episodes"):
        for listed in getattr(plan.source_of(entry), key) or ():
            first, last = ends_of(listed)
            if first < last < math.inf and last > (highest := max(episode.number for episode in record.episodes)):
                hint = f"`{first}-` has no end" if highest else "Numbers count within each record, and not across them"
                yield f"`{key}` has `{listed}`, but {record.id} ends with episode {highest}. {hint}"


def unknown_records(plan: Plan) -> Iterator[Mistake]:
    """Yield a mistake for each row of the sheet about a record that only an earlier build had."""
    for record_id in sorted(plan.other_decisions.keys() - set(plan.excluded)):
        if not any(matches_record(pattern, record_id) for pattern in plan.dataset.exclude):
            where = f"{plan.dataset.review}, row {min(one.row for one in plan.other_decisions[record_id].values())}"
            yield Mistake(
                None, f"{where}: there is no record `{record_id}` any more. Correct its rows, or remove them."
            )
