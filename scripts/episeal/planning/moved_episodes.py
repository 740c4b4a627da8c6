"""Finds the decisions whose episode number now leads to another episode than the one they were made for."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from episeal.checks.seal import read_manifest
from episeal.model.findings import BadInputError
from episeal.model.manifest import SourceEntry, episode_id
from episeal.model.number_ranges import Listed, NumberRanges
from episeal.model.record import EpisodeOutcome, Record, digest_of
from episeal.model.source_fingerprint import checksum_in
from episeal.recipe.review_sheet import Decision
from episeal.storage.decisions import Binding, Bindings, Identity
from episeal.storage.plan import Plan
from episeal.storage.state import load_state

SHEET = "sheet"
UNKNOWN = "unknown"  # an episode that could not be read has this and a checksum of its source as its fingerprint
Place = tuple[str, int]
"""A record's id, and an episode's number there."""


class Choice(NamedTuple):
    """A row of the sheet, or an entry of `episodes`, `exclude_episodes` or `relabel`.

    `key` is that key or `SHEET`, and `says` is a checksum of what it says. A row has a `decision`, and
    an entry of `relabel` a `task`.
    """

    record: str
    number: int
    key: str
    says: str
    decision: Decision | None = None
    task: str = ""

    @property
    def place(self) -> Place:
        return self.record, self.number

    @property
    def fingerprint_cell(self) -> str:
        return self.decision.fingerprint if self.decision else ""


class Misplaced(NamedTuple):
    """A choice for an episode that is not at its number. `now_at` are the places that may hold that episode.

    With `is_replaced`, its record has content that no earlier build had: a new take, or the old one after an edit.
    """

    choice: Choice
    meant: Identity
    found: Identity
    now_at: list[Place]
    is_replaced: bool


def is_unknown(fingerprint: str) -> bool:
    return fingerprint.startswith(UNKNOWN)


def _named(listed: Sequence[Listed], record: Record | None) -> list[int]:
    """A range names only the episodes that there are."""
    present = [episode.number for episode in record.episodes] if record and listed else []
    return sorted({*NumberRanges(listed).among(present), *(number for number in listed if isinstance(number, int))})


def choices_of(plan: Plan, records: dict[str, Record]) -> Iterator[Choice]:
    rows = {entry.id: entry.decisions for entry in plan.entries} | plan.other_decisions
    for record, decisions in rows.items():
        for number, decision in decisions.items():
            yield Choice(record, number, SHEET, digest_of(decision.content), decision)
    for entry in plan.entries:
        # The entry's own settings have the sheet merged in, so the recipe's are worked out again.
        source = plan.dataset.sources[entry.source]
        levels = [source, *source.overrides_of(entry.id).values()]
        chosen = next((level.episodes for level in reversed(levels) if level.episodes is not None), ())
        for number in _named(chosen, records.get(entry.id)):
            yield Choice(entry.id, number, "episodes", digest_of("episodes"))
        excluded = [listed for level in levels for listed in level.exclude_episodes]
        for number in _named(excluded, records.get(entry.id)):
            yield Choice(entry.id, number, "exclude_episodes", digest_of("exclude_episodes"))
        for number, task in {number: task for level in levels for number, task in level.relabel.items()}.items():
            yield Choice(entry.id, number, "relabel", digest_of(["relabel", task]), task=task)


def _is_same(choice: Choice, meant: str, found: str) -> bool:
    counts_frames = choice.decision is not None and (choice.decision.is_trimmed or choice.decision.subtasks)
    return meant == found if counts_frames else checksum_in(meant) == checksum_in(found)


def _unread_in(record: Record | None) -> str:
    hashes = sorted(state.sha256 for state in record.source_files.values()) if record else []
    return f"{UNKNOWN}-{digest_of(hashes)}"


def _has_fingerprints(episodes: list[EpisodeOutcome]) -> bool:
    """If so, a missing one means damage. If all are missing, the cause is the recipe or an earlier version."""
    return any(episode.fingerprint for episode in episodes)


class _Episodes:
    """The fingerprints of one build's episodes."""

    def __init__(self, fingerprints: dict[Place, str]) -> None:
        self.fingerprints = fingerprints
        self._places: dict[str, list[Place]] = defaultdict(list)
        self._numbers: dict[tuple[str, str], list[int]] = defaultdict(list)
        for (record, number), fingerprint in sorted(fingerprints.items()):
            if not is_unknown(fingerprint):
                self._places[checksum_in(fingerprint)].append((record, number))
                self._numbers[record, checksum_in(fingerprint)].append(number)
        self._digest = cache(lambda record, checksum, count: digest_of(self._numbers[record, checksum][:count]))

    def places_of(self, fingerprint: str) -> list[Place]:
        return self._places.get(checksum_in(fingerprint), [])

    def identity(self, fingerprint: str, record: str) -> Identity:
        twins = len(self._numbers.get((record, checksum_in(fingerprint)), ()))
        if twins < 2:
            return Identity(fingerprint=fingerprint)
        return Identity(
            fingerprint=fingerprint, twins=twins, numbers=self._digest(record, checksum_in(fingerprint), twins)
        )

    def has_twins_of(self, meant: Identity, record: str) -> bool:
        """Episodes with equal values, such as the looks of one simulation, differ only in their numbers."""
        return not meant.twins or self._digest(record, checksum_in(meant.fingerprint), meant.twins) == meant.numbers


class Placement:
    """Compares each choice's episode with the one that its number leads to now.

    The episode that was meant is the row's `fingerprint`, or else what an earlier build found at that number.
    """

    def __init__(self, plan: Plan, records: Sequence[Record], remembered: Bindings) -> None:
        self._plan, self._remembered = plan, remembered
        self._records = {record.id: record for record in records}
        self.choices = list(choices_of(plan, self._records))
        self._bound = {(one.record, one.number, one.says): one for one in remembered.decisions}
        self._wanted = {(one.says, checksum_in(one.meant.fingerprint)) for one in remembered.decisions}
        self._unread = cache(lambda record_id: _unread_in(self._records.get(record_id)))

    @cached_property
    def _now(self) -> _Episodes:
        return _Episodes(
            {
                (record.id, episode.number): episode.fingerprint or self._unread(record.id)
                for record in self._records.values()
                for episode in record.episodes
            }
        )

    @cached_property
    def _before(self) -> _Episodes:
        """The episodes of the last release's sources, and those that a failed build has named since."""
        results, found = self._plan.results, {}
        for name, fingerprint in self._remembered.faulty.items():
            record, _, number = name.rpartition("#")
            found[record, int(number)] = fingerprint
        state = load_state(results)
        with suppress(BadInputError):
            for source in read_manifest(results.releases / state.release if state else results.link).sources:
                found |= self._fingerprints_in(source)
        return _Episodes(found)

    def _fingerprints_in(self, source: SourceEntry) -> dict[Place, str]:
        known = {(source.id, one.number): one.fingerprint for one in source.episodes if one.fingerprint}
        record, unused = self._records.get(source.id), set(source.not_carried)
        hashes = {state.sha256 for state in record.source_files.values()} if record else set()
        if all(file.sha256 in hashes for name, file in source.files.items() if name not in unused):
            return known
        # The source has changed, so a number without a fingerprint may now mean anything.
        return {(source.id, one.number): UNKNOWN for one in source.episodes if one.is_lost or not known} | known

    def fingerprint_at(self, place: Place) -> str:
        return self._now.fingerprints.get(place) or self._unread(place[0])

    @cached_property
    def _covered(self) -> set[tuple[str, str]]:
        return {(choice.says, checksum_in(self.fingerprint_at(choice.place))) for choice in self.choices}

    @cached_property
    def _records_with_new_content(self) -> set[str]:
        now = self._now.fingerprints.items()
        return {record for (record, _), fingerprint in now if not self._before.places_of(fingerprint)}

    def _found(self, choice: Choice) -> Identity:
        return self._now.identity(self.fingerprint_at(choice.place), choice.record)

    def _meant(self, choice: Choice) -> Identity | None:
        bound = self._bound.get((*choice.place, choice.says))
        if bound and choice.fingerprint_cell in ("", bound.meant.fingerprint):
            return bound.meant
        fingerprint = choice.fingerprint_cell or self._before.fingerprints.get(choice.place)
        return self._before.identity(fingerprint, choice.record) if fingerprint else None

    def _is_unmoved(self, choice: Choice, meant: Identity, found: Identity) -> bool:
        if is_unknown(meant.fingerprint):
            return is_unknown(found.fingerprint) or meant.fingerprint == self._unread(choice.record)
        return _is_same(choice, meant.fingerprint, found.fingerprint) and self._now.has_twins_of(meant, choice.record)

    def _has_followed(self, choice: Choice, meant: Identity, found: Identity) -> bool:
        """Whether the user has moved an earlier choice here, after its episode.

        With `[1, 2]` unchanged after a shift by one, 1 is where 2 belongs. So its own episode must be provided for too.
        """
        own, other = checksum_in(meant.fingerprint), checksum_in(found.fingerprint)
        if choice.fingerprint_cell or found.twins or own == other:
            return False
        is_wanted_here = (choice.says, other) in self._wanted
        is_new = (*choice.place, choice.says) not in self._bound
        is_own_provided_for = not self._now.places_of(own) or (choice.says, own) in self._covered
        return is_wanted_here and (is_new or is_own_provided_for)

    def _moved(self, choices: Iterable[Choice]) -> Iterator[Misplaced]:
        for choice in choices:
            meant, found = self._meant(choice), self._found(choice)
            if meant is None or self._is_unmoved(choice, meant, found):
                continue
            now_at = self._now.places_of(meant.fingerprint)
            # A copy that was there before is not where the episode has moved to.
            new_places = [place for place in now_at if place not in self._before.places_of(meant.fingerprint)]
            if is_unknown(found.fingerprint):  # the choice acts on nothing, which harms only if its episode has moved
                if new_places:
                    yield Misplaced(choice, meant, found, new_places, is_replaced=False)
                continue
            in_its_record = [place for place in now_at if place[0] == choice.record]
            is_replaced = choice.record in self._records_with_new_content
            yield Misplaced(choice, meant, found, in_its_record or new_places or now_at, is_replaced)

    def misplaced(self) -> Iterator[Misplaced]:
        return (one for one in self._moved(self.choices) if not self._has_followed(one.choice, one.meant, one.found))

    def displaced_with(self, misplaced: list[Misplaced]) -> Iterator[Misplaced]:
        """Yield the earlier choices that only seem right, because a misplaced one with their content belongs there."""
        vacated = {(one.choice.says, place) for one in misplaced for place in one.now_at}
        waiting = [choice for choice in self.choices if (*choice.place, choice.says) in self._bound]
        moved = {(one.choice.says, one.choice.place): one for one in self._moved(waiting)}
        while reached := [moved.pop(key) for key in vacated & moved.keys()]:
            yield from reached
            vacated = {(one.choice.says, place) for one in reached for place in one.now_at}

    def disputed(self, misplaced: list[Misplaced]) -> Bindings:
        """Return what to remember if the build stops. The earlier bindings stay, so that the stop lasts."""
        bound = {key: binding.model_copy(update={"found": None}) for key, binding in self._bound.items()}
        for one in [*misplaced, *self.displaced_with(misplaced)]:
            record, number, says = one.choice.record, one.choice.number, one.choice.says
            bound[record, number, says] = Binding(
                record=record,
                number=number,
                says=says,
                meant=one.meant,
                found=one.found,
                has_cell=bool(one.choice.fingerprint_cell),
            )
        return self._remembered.model_copy(update={"decisions": list(bound.values())})

    def settled(self) -> Bindings:
        """Return what to remember if every choice is in place."""
        decisions = [
            Binding(record=choice.record, number=choice.number, says=choice.says, meant=meant)
            for choice in self.choices
            if (meant := self._to_remember(choice)) and (meant.twins or not choice.fingerprint_cell)
        ]
        # A record that is out of the recipe for a while must find its bindings again.
        chosen = {(*choice.place, choice.says) for choice in self.choices}
        decisions += [
            binding.model_copy(update={"found": None})
            for key, binding in self._bound.items()
            if binding.record not in self._records and key not in chosen
        ]
        faulty = {
            episode_id(record.id, episode.number): episode.fingerprint or self._unread(record.id)
            for record in self._records.values()
            if record.faults and _has_fingerprints(record.episodes)
            for episode in record.episodes
            if episode.is_lost
        }
        return Bindings(decisions=decisions, faulty=faulty)

    def _to_remember(self, choice: Choice) -> Identity | None:
        found, meant, record = self._found(choice), self._meant(choice), self._records.get(choice.record)
        if not is_unknown(found.fingerprint):
            return found
        if meant and not is_unknown(meant.fingerprint):
            return meant
        is_damaged = record and choice.place in self._now.fingerprints and _has_fingerprints(record.episodes)
        return found if is_damaged else None
