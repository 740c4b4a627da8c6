"""A merge is an ordered list of episodes. Every step after the gate works from this one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from episeal.kinds.contract import Build
from episeal.kinds.lerobot.agreement import agreed, merged_layout
from episeal.kinds.lerobot.payload import BAKE, SAMPLES, Kept, Payload
from episeal.kinds.lerobot.samples import Samples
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


class MergeOrder:
    def __init__(self, build: Build) -> None:
        self._build = build
        self.payloads = {record.id: Payload.model_validate(record.payload) for record in build.shipped}
        self.members = [
            Member(record, self.payloads[record.id], position)
            for record in build.shipped
            for position in range(len(self.payloads[record.id].episodes))
        ]
        # Within a source, one look's episodes come before the next's. The sort keeps all other order.
        source_of = {entry.id: entry.source for entry in build.plan.entries}
        self.members.sort(
            key=lambda member: (source_of[member.record.id], member.kept.number if member.kept.look else 0)
        )
        self.duplicates: dict[str, str] = {}
        if build.plan.dataset.drop_duplicates:
            self._drop_duplicates()
        self._open_samples: tuple[str, Samples] | None = None

    def _drop_duplicates(self) -> None:
        first_with: dict[str, str] = {}
        for member in self.members:
            if (first := first_with.setdefault(member.kept.expected.model_dump_json(), member.id)) != member.id:
                self.duplicates[member.id] = f"it repeats {first}"
        self.members = [member for member in self.members if member.id not in self.duplicates]

    @cached_property
    def splits(self) -> dict[str, list[int]]:
        """Episode indices by split. The looks and duplicates of an episode have its values, and so its split."""
        dataset = self._build.plan.dataset
        splits: dict[str, list[int]] = {name: [] for name in dataset.splits or ()}
        for index, member in enumerate(self.members if splits else ()):
            splits[split_of(member.kept.fingerprint.rows, dataset.shares, dataset.seed)].append(index)
        return splits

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
