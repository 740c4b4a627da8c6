"""Which episodes a campaign has, and which of them a source selects. The planner runs this."""

from pathlib import Path

from natsort import natsorted

from episeal.model.findings import BadInputError
from episeal.model.names import suggestion
from episeal.recipe.mistakes import Mistake, RecipeError
from episeal.recipe.reading import CampaignSettings
from episeal.storage import files


def _has_simulators_files(episode: Path) -> bool:
    """The name `ep_0000` says nothing, as a lab's own recorder may use it too."""
    return (episode / "traj.npz").is_file() or any(episode.glob("imgs/render_*.json"))


def is_episode(path: Path) -> bool:
    if not (path.name.startswith("ep_") and path.is_dir()):
        return (path / "traj.npz").is_file()
    return _has_simulators_files(path) or (path.parent.parent.name == "data" and is_campaign(path.parents[2]))


def is_campaign(path: Path) -> bool:
    return (path / "data").is_dir() and any(map(_has_simulators_files, path.glob("data/*/ep_*/")))


def _mistake(key: str, message: str) -> RecipeError:
    return RecipeError([Mistake((key,), message)])


def _short(listed: object) -> str:
    """Returns `batch/ep_0000`, however much of the path a list gives."""
    return "/".join(str(listed).replace("\\", "/").rstrip("/").split("/")[-2:])


def _listed(root: Path, episode_list: list[str] | str) -> list[str]:
    if isinstance(episode_list, list):
        return list(dict.fromkeys(map(_short, episode_list)))
    try:
        content = files.read_json(root, episode_list)
    except BadInputError as bad:
        raise _mistake("episode_list", f"`episode_list` {root / episode_list}: {bad.message}.") from bad
    listed = content.get("episodes") if isinstance(content, dict) else content
    if not isinstance(listed, list):
        raise _mistake("episode_list", f"`episode_list` {root / episode_list} has no list of `episodes`.")
    return _listed(root, listed)


def episodes_of(root: Path, settings: CampaignSettings) -> list[tuple[str, bool]]:
    """Returns each `batch/episode` and whether it is selected. The selected ones come first, in the order requested."""
    present = natsorted(sorted(_short(path) for path in root.glob("data/*/ep_*/")))
    batches: dict[str, list[str]] = {}
    for name in present:
        batches.setdefault(name.partition("/")[0], []).append(name)
    for batch in settings.batches or ():
        if batch not in batches:
            raise _mistake("batches", f"{root} has no batch `{batch}`: {suggestion(batch, batches)}")
    chosen = [name for batch in dict.fromkeys(settings.batches or batches) for name in batches[batch]]
    if settings.episode_list is not None:
        listed, in_batches = _listed(root, settings.episode_list), set(chosen)
        if absent := set(listed) - set(present):
            raise _mistake(
                "episode_list",
                f"{root} lacks {min(absent)}, which `episode_list` names. Restore it, or correct the list.",
            )
        chosen = [name for name in listed if name in in_batches]
    selected = dict.fromkeys(chosen, True)
    return [*selected.items(), *((name, False) for name in present if name not in selected)]


def may_select(episode: Path, settings: CampaignSettings) -> bool:
    """Returns whether a source may select a missing episode. If a list names it, `episodes_of` reports that instead."""
    if settings.episode_list is not None and is_campaign(episode.parents[2]):
        return False
    return settings.batches is None or episode.parent.name in settings.batches
