"""A merge is an ordered list of episodes. The gate decides it, and every later step loads it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel

from episeal.formats.sim.episode_files import BAKE
from episeal.kinds.contract import Build
from episeal.kinds.lerobot.agreement import agreed, merged_layout
from episeal.kinds.lerobot.payload import SAMPLES, Kept, Payload
from episeal.kinds.lerobot.samples import Samples
from episeal.model.codes import Code
from episeal.model.findings import Findings
from episeal.model.layout import Layout
from episeal.model.manifest import episode_id
from episeal.model.record import Record
from episeal.recipe.splits import split_of


@dataclass(frozen=True)
class Member:
    """`position` is the episode's place among those that its record kept."""

    record: Record
    payload: Payload
    position: int

    @property
    def id(self) -> str:
        return episode_id(self.record.id, self.kept.number)

    @property
    def kept(self) -> Kept:
        return self.payload.episodes[self.position]


class OrderTable(BaseModel):
    """`members` has each episode's record and position there. `duplicates` has reasons by episode id."""

    members: list[tuple[str, int]] = []
    splits: dict[str, list[int]] = {}
    duplicates: dict[str, str] = {}


class MergeOrder:
    def __init__(self, build: Build, table: OrderTable) -> None:
        self._build, self.splits, self.duplicates = build, table.splits, table.duplicates
        self.payloads = {record.id: Payload.model_validate(record.payload) for record in build.shipped}
        records = {record.id: record for record in build.shipped}
        self.members = [Member(records[name], self.payloads[name], position) for name, position in table.members]
        self._open_samples: tuple[str, Samples] | None = None

    @classmethod
    def load(cls, build: Build) -> "MergeOrder":
        return cls(build, build.load("order", OrderTable))

    def save(self) -> None:
        members = [(member.record.id, member.position) for member in self.members]
        self._build.save("order", OrderTable(members=members, splits=self.splits, duplicates=self.duplicates))

    @classmethod
    def decide(cls, build: Build, findings: Findings) -> "MergeOrder":
        order, dataset = cls(build, OrderTable()), build.plan.dataset
        source_of = {entry.id: entry.source for entry in build.plan.entries}
        members = [
            Member(record, order.payloads[record.id], position)
            for record in build.shipped
            for position in range(len(order.payloads[record.id].episodes))
        ]
        # Within a source, one look's episodes come before the next's. The sort keeps all other order.
        members.sort(key=lambda member: (source_of[member.record.id], member.kept.number if member.kept.look else 0))
        if dataset.drop_duplicates:
            order.duplicates = _duplicates(build, members, findings)
        order.members = [member for member in members if member.id not in order.duplicates]
        # The looks and duplicates of an episode have its values, and so its split.
        order.splits = {name: [] for name in dataset.splits or ()}
        for index, member in enumerate(order.members if order.splits else ()):
            order.splits[split_of(member.kept.fingerprint.rows, dataset.shares, dataset.seed)].append(index)
        return order

    @property
    def layouts(self) -> dict[str, Layout]:
        return {record: payload.layout for record, payload in self.payloads.items()}

    @cached_property
    def layout(self) -> Layout:
        return merged_layout(self.layouts, Findings())

    @cached_property
    def documents(self) -> dict[str, Any]:
        return self._agreed_documents(Findings())

    def _agreed_documents(self, findings: Findings) -> dict[str, Any]:
        shared = {
            record: {name: content for name, content in payload.documents.items() if name != BAKE}
            for record, payload in self.payloads.items()
        }
        return agreed("", shared, findings)

    def report_disagreements(self, findings: Findings) -> None:
        merged_layout(self.layouts, findings)
        self._agreed_documents(findings)

    def samples(self, member: Member) -> Samples:
        if self._open_samples is None or self._open_samples[0] != member.record.id:
            path = self._build.stored(member.record, SAMPLES)
            self._open_samples = member.record.id, Samples(path, len(member.payload.layout.cameras))
        return self._open_samples[1]


def _duplicates(build: Build, members: list[Member], findings: Findings) -> dict[str, str]:
    """Why each is left out. Dropping an episode must not bring back the copies that it kept out."""
    places = {entry.id: place for place, entry in enumerate(build.plan.entries)}
    first_dropped: dict[str, tuple[str, int]] = {}
    for record in build.records:
        for number, digest in sorted(record.dropped.items()):
            first_dropped.setdefault(digest, (record.id, number))
    first_with, reasons = dict[str, str](), {}
    for member in members:
        kept, place = member.kept, places[member.record.id]
        dropped = first_dropped.get(kept.copy_digest) if first_dropped else None
        decision = build.plan.entries[place].decisions.get(kept.number)
        if dropped and (places[dropped[0]], dropped[1]) < (place, kept.number) and not (decision and decision.keep):
            reasons[member.id] = f"it repeats {episode_id(*dropped)}, which is dropped"
            findings.add(Code.COPY_DROPPED, reasons[member.id], record=member.record.id, episode=kept.number)
        elif (first := first_with.setdefault(kept.expected.model_dump_json(), member.id)) != member.id:
            reasons[member.id] = f"it repeats {first}"
    return reasons
