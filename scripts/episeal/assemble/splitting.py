"""Assigns each episode a split: by the review sheet, or else by `records`, `per_task` or the shares, in that order.

Without the recipe's `splits`, each episode keeps the one that it has in its source.
"""

from collections import defaultdict
from collections.abc import Iterable

from episeal.convert.payload import Payload, parts_of
from episeal.model.codes import Code
from episeal.model.episode_row import EpisodeRow
from episeal.model.findings import Findings, counted, some
from episeal.model.manifest import episode_id
from episeal.model.names import matches_record, suggestion
from episeal.recipe.splits import TRAIN, draw_of, report_empty_splits, split_of
from episeal.storage.plan import Entry
from episeal.work.build import Build


class Splitter:
    """Assigns splits by group.

    Episodes with equal values, such as the looks of one episode, form a group. Only a named split can divide a group.
    """

    def __init__(self, build: Build, findings: Findings, unmet: dict[str, dict[int, str]]) -> None:
        """`unmet` has the episodes that `where` leaves out at the gate, by record."""
        self._dataset, self._findings = build.plan.dataset, findings
        self._shares, self._drawn = self._dataset.shares, list[str]()
        self._of_records = self._by_records([entry.id for entry in build.plan.entries], build.plan.excluded)
        self._of_groups: dict[str, str] = {}
        self._in_source: dict[int, str] = {}
        self._moved_to_train: list[str] = []
        of_sources = dict.fromkeys(name for summary in build.summaries for name in summary.held_out_splits)
        self.names = self._dataset.split_names or ([TRAIN, *of_sources] if of_sources else [])
        if of_sources and not self._dataset.splits:
            self._note_held_out_groups(build)
        decisions = (one for entry in build.plan.entries for one in entry.decisions.values())
        self._can_divide_groups = bool(self._of_records) or any(one.split for one in decisions)
        self._first_of_groups: dict[str, tuple[str, str, int]] = {}
        if any(rule.per_task for rule in self._dataset.split_rules.values()):
            pairs = (pair for pair in zip(build.plan.entries, build.summaries, strict=True) if pair[1].ships)
            self._choose_per_task(
                (entry, kept)
                for entry, _ in pairs
                for part in parts_of(build.plan.results, build.whole_record(entry))
                for kept in part.episodes
                if kept.number not in unmet.get(entry.id, ())
            )

    def _note_held_out_groups(self, build: Build) -> None:
        """A copy of a held-out episode, such as one in a source without splits, must not be trained on either."""
        for entry, summary in zip(build.plan.entries, build.summaries, strict=True):
            if summary.held_out_splits:
                record = build.whole_record(entry)
                self.start_record(Payload.model_validate(record.payload).held_out)
                for episode in (episode for part in parts_of(build.plan.results, record) for episode in part.episodes):
                    if split := self._in_source.get(episode.number):
                        self._of_groups.setdefault(episode.split_group, split)

    def _by_records(self, records: list[str], excluded: list[str]) -> dict[str, str]:
        splits: dict[str, str] = {}
        for name, rule in self._dataset.split_rules.items():
            for pattern in rule.records:
                if not (matched := [record for record in records if matches_record(pattern, record)]):
                    is_excluded = any(matches_record(pattern, record) for record in excluded)
                    cause = "is excluded" if is_excluded else f"is not a record: {suggestion(pattern, records)}"
                    self._findings.add(Code.SETTING_UNUSED, f"the split `{name}` has `{pattern}`, which {cause}")
                if taken := [record for record in matched if splits.setdefault(record, name) != name]:
                    message = f"{some(taken)} would be in both `{splits[taken[0]]}` and `{name}`"
                    self._findings.add(Code.SOURCE_SETTING, message, remedy="Correct `records` under `splits`.")
        return splits

    def _choose_per_task(self, episodes: Iterable[tuple[Entry, EpisodeRow]]) -> None:
        """Gives each `per_task` split the groups with the lowest draws, so a new episode displaces at most one."""
        groups, task_of = defaultdict[str, set[str]](set), dict[str, str]()
        for entry, kept in episodes:
            if not self.named(entry, kept):
                groups[task_of.setdefault(kept.split_group, kept.tasks[0])].add(kept.split_group)
        for task, own in groups.items():
            free = sorted(own, key=lambda group: draw_of(f"task {group}", self._dataset.seed))
            for name, rule in sorted(self._dataset.split_rules.items()):
                self._of_groups |= dict.fromkeys(free[: rule.per_task or 0], name)
                del free[: rule.per_task or 0]
            if not free:
                message = f"the task {task!r} has {counted(len(own), 'episode')}, and `per_task` takes all of them"
                self._findings.add(Code.SPLIT_EMPTY, message, remedy="Add episodes of that task, or lower `per_task`.")

    def start_record(self, held_out: dict[str, list[int]]) -> None:
        """Takes the own splits of the source whose episodes come next."""
        self._in_source = {number: name for name, numbers in reversed(held_out.items()) for number in numbers}

    def named(self, entry: Entry, kept: EpisodeRow) -> str | None:
        """Returns the split that the sheet or `records` gives. All looks of a simulator record share one split."""
        if not self._dataset.splits:
            return self._in_source.get(kept.number) or self._of_groups.get(kept.split_group, TRAIN)
        own = [entry.decisions.get(kept.number), *(entry.decisions.values() if kept.look else ())]
        return next((one.split for one in own if one and one.split), self._of_records.get(entry.id))

    def choose(self, entry: Entry, kept: EpisodeRow) -> str:
        if not (chosen := self.named(entry, kept) or self._of_groups.get(kept.split_group)):
            self._drawn.append(kept.split_group)
            chosen = split_of(kept.split_group, self._shares, self._dataset.seed)
        return chosen

    def split(self, entry: Entry, kept: EpisodeRow) -> str:
        """Chooses the split of a released episode, and notes what is to be reported of it."""
        chosen = self.choose(entry, kept)
        if chosen == TRAIN and kept.number in self._in_source:
            self._moved_to_train.append(episode_id(entry.id, kept.number))
        if self._can_divide_groups:
            self._report_divided_group(episode_id(entry.id, kept.number), kept, chosen)
        return chosen

    def _report_divided_group(self, name: str, kept: EpisodeRow, split: str) -> None:
        """Warns of copies in two splits that a trim has made unlike. The near-duplicate search finds the others."""
        first, its_split, frames = self._first_of_groups.setdefault(kept.split_group, (name, split, kept.frames))
        if its_split != split and frames != kept.frames:
            message = f"{name} in `{split}` and {first} in `{its_split}` are cut from the same recorded values"
            self._findings.add(Code.SPLIT_LEAK, message)

    def report(self, splits: dict[str, list[int]]) -> None:
        if self._moved_to_train:
            self._findings.add(Code.SOURCE_SPLITS, f"`splits` makes training data of {some(self._moved_to_train)}")
        empty = [name for name, members in splits.items() if not members]
        if self._dataset.splits and not self._dataset.split_rules and any(map(self._shares.get, empty)):
            report_empty_splits(self._drawn, self._shares, self._dataset.seed, self._findings)
            empty = [name for name in empty if not self._shares[name]]
        remedy = None if self._dataset.splits else "To train on held-out episodes, set `splits: {train: 1}`."
        for name in empty:
            self._findings.add(Code.SPLIT_EMPTY, f"no episode falls into the split `{name}`", remedy=remedy)
