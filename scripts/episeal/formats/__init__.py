"""Source formats. Each reader opens a path as a `Recording`, and is imported only when it is needed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from episeal.formats.arrays import BUFFER_WITH_VIDEOS, ZARR
from episeal.formats.bags import BAG
from episeal.formats.folders import FOLDERS
from episeal.formats.folders.episodes import roots_behind
from episeal.formats.folders.layouts import better_path
from episeal.formats.sim import campaign
from episeal.model.codes import Code
from episeal.model.findings import BadInputError, MissingSettingError, UserError
from episeal.recipe import plugins
from episeal.recipe.descriptors import Format
from episeal.recipe.reading import DescribedSettings, ReaderSettings
from episeal.storage.signatures import format_by_signature

if TYPE_CHECKING:
    from episeal.formats.reading import Reading
    from episeal.model.episode import Recording

MOST_STATED_EPISODES = 10**7


def format_of(path: Path) -> Format | None:
    """episeal's own formats come first, so installing a plug-in changes no source that could be read before."""
    found = []
    for known in plugins.working(Format).values():
        if known.has(path):
            if known.package is None:
                return known
            found.append(known)
    if len(found) > 1:
        raise UserError(f"{path} is recognised by {found[0].title}, and by {found[1].title}. Uninstall one of them.")
    return next(iter(found), None)


def format_for(path: Path, settings: ReaderSettings) -> Format | None:
    """Files that a recipe describes are read as it says, unless they are the side-cars of arrays or of a bag."""
    if not settings.names_files or any(stream.topic for stream in settings.streams):
        return format_of(path)
    if settings.layout:
        return FOLDERS
    if path.is_file():
        return format_of(path)
    return ZARR if ZARR.has(path) else FOLDERS


def own_formats() -> list[Format]:
    return [known for known in plugins.working(Format).values() if known.package is None]


def readable_formats() -> str:
    """A release may quote this, so it must not depend on what is installed."""
    return ", ".join(known.description for known in own_formats())


def stated_episodes(known: Format | None, path: Path) -> int:
    """Returns the episode count that a source declares, for sizing jobs, or 0 if it is unknown."""
    if known:
        with known.running(), suppress(BadInputError, LookupError, TypeError, ValueError, OverflowError):
            return min(max(known.stated_episodes(path), 0), MOST_STATED_EPISODES)
    return 0


def whole_recording(path: Path) -> Path:
    """Returns the whole recording's path. A replay buffer's videos are beside it, and must be hashed with it."""
    return path.parent if path.name == BUFFER_WITH_VIDEOS and (path.parent / "videos").is_dir() else path


def match_behind(record: Path, settings: ReaderSettings) -> Iterator[Path]:
    """Yields the paths that a source may have matched to give a record at that path."""
    yield from (record, record / BUFFER_WITH_VIDEOS, *roots_behind(record, settings))
    if len(record.parts) >= 3 and record.parts[-3] == "data" and campaign.may_select(record, settings):
        yield record.parents[2]


def _unreadable(path: Path, settings: ReaderSettings) -> BadInputError:
    found = format_by_signature(path) if path.is_file() else None
    what = f"this is {found}" if found else f"this {'file' if path.is_file() else 'folder'} is not a recording"
    holds_some = any(map(format_of, path.glob("*")))
    remedy = "The folder holds recordings: end the source's path with `/*`." if holds_some else None
    if not holds_some and path.is_dir() and (better := better_path(path)):
        remedy = better.remedy
    if found == "an HDF5 file":
        remedy = "End its name with `.h5`."
    elif settings.patterns and not holds_some:
        remedy = (
            "If it is a side-car, restore its recording. Otherwise let the source's `path` match only recordings, "
            "as `*.hdf5` does, or the folders of episodes."
        )
    elif found:
        remedy = "Save its arrays as HDF5 or Zarr, or add the record to `exclude`."
    elif path.is_dir() and not remedy:
        remedy = "If it has episodes' files, name them in the source's `features`. `episeal init --from` writes those."
    return BadInputError(Code.SOURCE_FORMAT, f"{what}. episeal reads {readable_formats()}", None, remedy)


def _refuse_other_origins(known: Format, settings: ReaderSettings) -> None:
    needed = "topic" if known is BAG else "file" if known is FOLDERS else "from"
    takes_files = issubclass(known.settings, DescribedSettings)
    for name, mapping in settings.features.items():
        others = mapping.origins - ({needed, "file"} if takes_files else {needed})
        if not takes_files and any(stream.is_timed for stream in (mapping, *mapping.parts)):
            others.add("time")
        if others:
            message = f"`{name}` has `{min(others)}`, but a feature of {known.description} needs `{needed}`"
            raise BadInputError(Code.SOURCE_SETTING, message)


def open_recording(reading: "Reading") -> "Recording":
    """Opens a source. Its reader is given only the settings of its format."""
    from episeal.formats.foreign import adopted  # these import NumPy and Arrow
    from episeal.model.episode import Recording

    known = format_for(reading.path, reading.settings)
    if known is None:
        raise _unreadable(reading.path, reading.settings)
    _refuse_other_origins(known, reading.settings)
    required = [field.alias or name for name, field in known.settings.model_fields.items() if field.is_required()]
    if lacking := [key for key in required if key not in reading.settings.given_of(known.settings)]:
        examples = {key: "30" if key == "fps" else "..." for key in lacking}
        raise MissingSettingError(f"{known.description} needs `{lacking[0]}`", examples)
    reading = replace(reading, settings=known.settings_in(reading.settings))
    recording: Recording = known.call(known.read, reading, returns=Recording)
    return adopted(recording, reading, known) if known.package else recording
