"""Finds a user's recordings for `episeal init --from`, and sorts them into groups that can be merged."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from natsort import natsorted

from episeal.assemble.bake import controller_differences
from episeal.assemble.idle_advice import Advice, SignalValues, advise
from episeal.cli.unknown_folders.contents import is_camera, is_data
from episeal.cli.unknown_folders.listing import Listing, list_folder
from episeal.cli.unknown_folders.recipe import FolderSource, propose_source
from episeal.compile.compiler import compile_pipeline
from episeal.compile.reading import compile_reading, compile_selection
from episeal.convert.agreement import differences
from episeal.formats import format_of, open_recording
from episeal.formats.arrays import HDF5
from episeal.formats.bags import BAG
from episeal.formats.bags.survey import Proposal, survey
from episeal.formats.folders.episodes import EpisodeFinder
from episeal.formats.folders.layouts import layout_of
from episeal.formats.sim import CAMPAIGN, campaign
from episeal.formats.sim.episode_files import BAKE
from episeal.model.episode import Recording
from episeal.model.findings import BadInputError, Findings, MissingSettingError, having
from episeal.model.layout import Layout
from episeal.model.selection import spread
from episeal.recipe.dataset import Dataset
from episeal.runtime.progress import with_progress
from episeal.statistics.motion import Signals, signal_values

SEARCH_DEPTH = 6
SAMPLED_RECORDINGS, SAMPLED_SECONDS = 4, 120  # for the advice on `trim`, whichever is reached first
# Placeholders that let a source open, so that its other missing keys show. They are never written to the recipe.
STAND_INS = {"fps": 1, "task": "?", "control_space": "joint_pos", "channel_order": "rgb", "task_columns": []}


class Found(NamedTuple):
    """What opening one recording revealed.

    `lacking` maps each key that the user must fill in to an example value. If the recording did not open, `origin` is
    None and `trouble` says why. `dropped` lists the cameras that the recipe should leave out, and `layout` omits them.
    Only a bag has a `proposal`, and only the folder of a known recorder a `recorder`, which is its `layout` key.
    `settings` are the source's keys with which it opened.
    """

    path: Path
    lacking: dict[str, str]
    layout: Layout | None = None
    origin: dict[str, Any] | None = None
    bake: dict[str, Any] | None = None
    dropped: tuple[str, ...] = ()
    trouble: str = ""
    proposal: Proposal | None = None
    recorder: str | None = None
    settings: dict[str, Any] | None = None


@dataclass
class Group:
    """Recordings that can be merged. `reasons` say why they cannot be merged with the first group."""

    members: list[Found]
    reasons: list[str] = field(default_factory=list)


def is_recording(path: Path) -> bool:
    return format_of(path) is not None or campaign.is_campaign(path)


def recordings_in(path: Path, depth: int = 0) -> Iterator[Path]:
    if is_recording(path):
        yield path
    elif path.is_dir() and depth < SEARCH_DEPTH and not (path / "releases").is_dir():
        for inner in natsorted(path.glob("[!.]*")):
            yield from recordings_in(inner, depth + 1)


def unknown_episodes_in(path: Path) -> tuple[FolderSource | None, list[str]]:
    """Describe a folder, unless it holds known recordings. Where it holds both kinds, also name what is left out."""
    if not path.is_dir():
        return None, []
    listing = list_folder(path, is_recording, may_be_part=lambda inner: format_of(inner) in (HDF5, CAMPAIGN))
    source = _described(path, listing)

    def is_known(name: str) -> bool:
        return any((path / name).is_relative_to(one) for one in listing.recordings) or is_recording(path / name)

    if source:
        return source, list(filter(is_known, source.others))
    return None, [name for name in listing.names if (is_data(name) or is_camera(name)) and not is_known(name)]


def _described(path: Path, listing: Listing) -> FolderSource | None:
    """Arrays whose cameras lie beside them are not yet a known recording."""
    if not listing.recordings:
        return propose_source(path, listing.names)
    if any(format_of(recording) not in (HDF5, CAMPAIGN) for recording in listing.recordings):
        return None
    source = propose_source(path, listing.names)
    if not (source and source.has_camera_files):
        return None
    layout = look_into(listing.recordings[0]).layout
    return None if layout and layout.cameras else source


def look_into(path: Path) -> Found:
    if known := layout_of(path):
        return _opened(path, {"layout": known.name})._replace(recorder=known.name)
    if format_of(path) is not BAG:
        return _opened(path, {})
    try:
        proposal = survey(path)
    except BadInputError as bad:
        return Found(path, {}, trouble=bad.message)
    return _opened(path, proposal.settings)._replace(proposal=proposal)


def _opened(path: Path, settings: dict[str, Any]) -> Found:
    settings = settings | {"path": str(path)}
    lacking = dict[str, str]()
    if campaign.is_campaign(path):
        settings["include_failures"] = True
    while True:
        try:
            dataset, findings = Dataset.model_validate({"name": "any", "sources": [settings]}), Findings(repairing=True)
            recording = _open(path, dataset, findings)
            if recording.lacks_features:  # a LeRobot folder's other features still show where it belongs
                layout = recording.layout if recording.mappings is None else None
                return Found(path, lacking, layout, trouble=str(having("fault", findings)[0]))
            if len(recording.filtered) == len(recording.lengths):
                return Found(path, lacking, trouble="it holds no episode")
            recording = compile_pipeline(recording, dataset.sources[0], dataset, findings).recording
        except MissingSettingError as missing:
            lacking |= missing.examples
            if not missing.examples or not missing.examples.keys() <= STAND_INS.keys() - settings.keys():
                return Found(path, lacking, trouble=missing.message)
            settings |= {key: STAND_INS[key] for key in missing.examples}
        except BadInputError as bad:
            return Found(path, lacking, trouble=f"{bad.file}: {bad.message}" if bad.file else bad.message)
        else:
            dropped = tuple(name for name in recording.layout.cameras if name.startswith("next."))
            features = {name: one for name, one in recording.layout.features.items() if name not in dropped}
            layout = recording.layout.model_copy(update={"features": features})
            origin = {key: recording.origin.get(key) for key in ("format", "features")}
            return Found(path, lacking, layout, origin, recording.documents.get(BAKE), dropped, settings=settings)


def _open(path: Path, dataset: Dataset, findings: Findings) -> Recording:
    """Open a recording, or the first record of a folder that has several."""
    source, sample = dataset.sources[0], path
    if campaign.is_campaign(path):
        sample = next((imgs.parent for imgs in natsorted(path.glob("data/*/ep_*/imgs"))), path)
    inside = EpisodeFinder(source).episodes_in(path) if source.layout else None
    scope = inside.episodes[0].scope if inside and inside.episodes else None
    return open_recording(compile_reading(sample, source, dataset, findings, scope=scope))


def trim_advice(group: Group) -> Advice | None:
    """Suggest a trim from a few of a group's episodes. Speeds need a rate, so it must be known."""
    members = [found for found in group.members if found.layout and found.settings and "fps" not in found.lacking]
    if not (members and (layout := members[0].layout)):
        return None
    signals = Signals.of(layout)
    names = signals.names
    episodes: list[SignalValues] = []
    for found in spread(members, SAMPLED_RECORDINGS):
        if not names or sum(len(episode[names[0]]) for episode in episodes) > SAMPLED_SECONDS * layout.fps:
            break
        settings = (found.settings or {}) | {"path": str(found.path)}
        dataset = Dataset.model_validate({"name": "any", "sources": [settings]})
        source, findings = dataset.sources[0], Findings(repairing=True)
        with suppress(BadInputError):  # the build reports it
            pipeline = compile_pipeline(_open(found.path, dataset, findings), source, dataset, findings)
            own = pipeline.recording.layout
            if own.fps == layout.fps and all(own.features.get(name) == layout.features[name] for name in names):
                sample = pipeline.spread_sample(compile_selection(source, dataset), names)
                episodes += [signal_values(episode, signals) for episode in sample]
    return advise(episodes, signals, layout)


def _reasons_against(one: Found, other: Found) -> list[str]:
    """Return the reasons why two recordings cannot be merged.

    Frame rates are ignored if the user has yet to fill one in, or if both are bags, which can be sampled at any rate.
    """
    assert one.layout and other.layout  # noqa: PT018
    names = (one.path.name, other.path.name) if one.path.name != other.path.name else (str(one.path), str(other.path))
    found = differences(dict(zip(names, (one.layout, other.layout), strict=True)))
    if "fps" in one.lacking or "fps" in other.lacking or (one.proposal and other.proposal):
        found.pop(None, None)
    bakes = {name: each.bake for name, each in zip(names, (one, other), strict=True) if each.bake}
    return [*found.values(), *controller_differences(bakes)]


def _with_joint_order(found: Found, orders: dict[frozenset[str], list[str]]) -> Found:
    """Put a bag's joints in the order of the first bag with the same joints, since bags list them in any order."""
    if not (found.proposal and found.layout):
        return found
    for name, feature in found.proposal.settings["features"].items():
        if "names" in feature:
            feature["names"] = orders.setdefault(frozenset(feature["names"]), feature["names"])
            found.layout.features[name] = found.layout.features[name].changed(names=feature["names"])
    return found


def grouped(paths: list[Path]) -> list[Group]:
    """Sort recordings into groups that can be merged.

    A file that does not open joins the files with the same folder and suffix, so that the build reports it.
    """
    groups: list[Group] = []
    unopened: dict[tuple[Path, str], list[Found]] = defaultdict(list)
    orders: dict[frozenset[str], list[str]] = {}
    of_recorders: dict[tuple[Path, str], Found] = {}
    for path in with_progress(paths, len(paths), "recordings opened"):
        # A recorder's episodes in one folder are alike, and there may be thousands.
        known = layout_of(path)
        sibling = of_recorders.get((path.parent, known.name)) if known else None
        found = sibling._replace(path=path) if sibling else _with_joint_order(look_into(path), orders)
        if found.recorder and found.layout:
            of_recorders[path.parent, found.recorder] = found
        if found.layout is None:
            unopened[found.path.parent, found.path.suffix].append(found)
        elif group := next((one for one in groups if not _reasons_against(_leader(one), found)), None):
            group.members.append(found)
        else:
            groups.append(Group([found], _reasons_against(_leader(groups[0]), found) if groups else []))
    for (parent, suffix), members in unopened.items():
        near = (
            one
            for one in groups
            if any(each.path.match(f"*{suffix}") and each.path.parent == parent for each in one.members)
        )
        if group := next(near, None) if suffix else None:
            group.members += members
        else:
            groups.append(Group(members, [f"{members[0].path.name} does not open yet"] if groups else []))
    return groups


def _leader(group: Group) -> Found:
    """Return the member that others are compared with. A member with a known frame rate is preferred."""
    return next((one for one in group.members if "fps" not in one.lacking), group.members[0])
