"""The labels of all episodes: the sources' own, with the review sheet's on top."""

from collections import defaultdict

from episeal.model.codes import Code
from episeal.model.findings import Findings, some
from episeal.model.manifest import episode_id
from episeal.model.names import suggestion
from episeal.recipe.labels import Label
from episeal.recipe.source_labels import common_form
from episeal.work.build import Build

Labels = dict[str, dict[str, Label]]
"""By episode id, and then by the label's name."""


def _with_one_type(labels: Labels, names: set[str]) -> Labels:
    forms = {name: common_form([own[name] for own in labels.values() if name in own]) for name in names}
    return {
        episode: {name: forms[name](own[name]) if name in forms else own[name] for name in sorted(own)}
        for episode, own in labels.items()
    }


def published_labels(build: Build) -> Labels:
    """Returns the labels of released and left-out episodes, without those that `drop_features` names."""
    labels: Labels = defaultdict(dict)
    of_sources: set[str] = set()
    for entry, record in zip(build.plan.entries, build.records, strict=True):
        for episode in (episode for episode in record.episodes if episode.labels):
            own = build.carriers[record.id].columns(episode.labels)
            labels[episode_id(record.id, episode.number)] |= own
            of_sources.update(own)
        for number, decision in entry.decisions.items():
            labels[episode_id(record.id, number)] |= decision.labels
    return _with_one_type(labels, of_sources)


def _blanks(build: Build) -> dict[str, list[str]]:
    """Returns the episodes for which a formula read a blank, by label."""
    blanks = defaultdict(list)
    for finding in build.findings_of_records():
        if finding.code == Code.LABEL_BLANK.id:
            blanks[finding.message.split("`")[1]].append(episode_id(finding.record or "", finding.episode or 0))
    return blanks


def _other_values(build: Build, name: str) -> list[Label]:
    """Returns a label's values in the episodes that the sheet does not drop."""
    values = []
    for entry, record in zip(build.plan.entries, build.records, strict=True):
        for episode in record.episodes:
            decision = entry.decisions.get(episode.number)
            own = episode.labels | (decision.labels if decision else {})
            if name in own and not (decision and decision.keep is False):
                values.append(own[name])
    return values


def judge_labels(build: Build, findings: Findings) -> None:
    """Refuses a label that the recipe reads and nothing gives, and doubts a blank that a formula took for false."""
    blanks = _blanks(build)
    known = {name for record in build.records for episode in record.episodes for name in episode.labels}
    read = set(blanks)
    for entry in build.plan.entries:
        source = build.plan.source_of(entry)
        known.update(source.from_sheet.kinds, *(decision.labels for decision in entry.decisions.values()))
        read.update(*(clause.labels for clause in (*source.clauses, *build.plan.dataset.clauses)))
    for name in sorted(read - known):
        message = f"neither a source nor the review sheet gives `{name}`: {suggestion(name, sorted(known))}"
        findings.add(Code.SOURCE_SETTING, message, remedy="Correct the name, or add that column to the review sheet.")
    for name, episodes in blanks.items():
        # In a column that has only marks for yes, a blank is how people say no.
        values = _other_values(build, name)
        if others := [value for value in map(common_form(values), values) if value != 1]:
            said = "no" if others[0] == 0 else repr(others[0])
            message = f"a formula would take `{name}` for false in {some(episodes)}, where it is blank"
            findings.add(Code.LABEL_UNJUDGED, f"{message}. Other rows say {said:.60}")
