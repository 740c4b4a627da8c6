"""Source formats. Each reader opens a path as a `Recording`, and is imported only when it is needed."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from episeal.formats.bags import bag_files
from episeal.formats.rlds import folder as rlds_folder
from episeal.formats.sim import campaign
from episeal.model.codes import Code
from episeal.model.findings import BadInputError
from episeal.recipe.encoding import Encoding
from episeal.recipe.reading import ReaderSettings
from episeal.storage import files
from episeal.storage.signatures import format_by_signature

if TYPE_CHECKING:
    from episeal.formats.reading import Reading
    from episeal.model.episode import Recording

BUFFER_WITH_VIDEOS = "replay_buffer.zarr"
MOST_STATED_EPISODES = 10**7
ARRAY_KEYS = "robot_type fps features episode_groups episode_ends spare_frames"
BAG_KEYS = "robot_type fps features clock max_age episode_markers episode_gap task_topic message_types"
CAMPAIGN_KEYS = "robot_type control_space rate idle_filter include_failures looks fingers batches episode_list"
CAMPAIGN_CHOICES = ("batches", "episode_list")  # they choose among episodes, so they need the whole campaign
Reader = Callable[["Reading"], "Recording"]


class Format(NamedTuple):
    """A source format.

    `reader` imports the function that opens it, and `keys` are the source keys that it uses. A path is identified by
    `recognises`, or else by `suffixes`, which a record's id omits. `encodes` is a guess, for sizing and placing jobs.
    """

    description: str
    reader: Callable[[], Reader]
    keys: str
    suffixes: tuple[str, ...] = ()
    recognises: Callable[[Path], bool] | None = None
    encodes: Callable[[ReaderSettings, Encoding | None], bool] = lambda _settings, _encoding: True

    def has(self, path: Path) -> bool:
        return (
            self.recognises(path) if self.recognises else path.is_file() and path.name.lower().endswith(self.suffixes)
        )


def is_lerobot(path: Path) -> bool:
    return (path / "meta/info.json").is_file()


def is_hdf5(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in (".hdf5", ".h5", ".hdf")


def is_zarr(path: Path) -> bool:
    markers = (".zgroup", "zarr.json", BUFFER_WITH_VIDEOS)
    return path.suffix.lower() == ".zip" if path.is_file() else any((path / name).exists() for name in markers)


def _thins_renders(settings: ReaderSettings, encoding: Encoding | None) -> bool:
    return bool(settings.rate or settings.idle_filter or encoding)


def _lerobot() -> Reader:
    from episeal.formats.lerobot.reader import open_recording

    return open_recording


def _arrays() -> Reader:
    from episeal.formats.arrays.reader import open_recording

    return open_recording


def _bags() -> Reader:
    from episeal.formats.bags.reader import open_recording

    return open_recording


def _rlds() -> Reader:
    from episeal.formats.rlds.reader import open_recording

    return open_recording


def _simulator() -> Reader:
    from episeal.formats.sim.reader import open_recording

    return open_recording


CAMPAIGN = Format("a simulator campaign", _simulator, CAMPAIGN_KEYS, (), campaign.is_episode, _thins_renders)
BAG = Format("a ROS bag or MCAP file", _bags, BAG_KEYS, bag_files.SUFFIXES, bag_files.is_bag)
FORMATS = [
    Format("a LeRobot folder", _lerobot, "robot_type task_columns", (), is_lerobot, lambda *_: False),
    Format("an HDF5 file", _arrays, ARRAY_KEYS, (".hdf5", ".h5"), is_hdf5),
    Format("a Zarr store", _arrays, ARRAY_KEYS, (".zarr.zip", ".zarr"), is_zarr),
    CAMPAIGN,
    Format("an RLDS dataset", _rlds, "robot_type fps features", (), rlds_folder.is_dataset),
    BAG,
]


def format_of(path: Path) -> Format | None:
    return next((known for known in FORMATS if known.has(path)), None)


def stated_episodes(path: Path) -> int:
    """Returns the episode count that a LeRobot or RLDS folder declares, for sizing jobs, or 0 if it is unknown."""
    with suppress(BadInputError, LookupError, TypeError, ValueError, OverflowError):
        if is_lerobot(path):
            return min(max(int(files.read_json(path, "meta/info.json")["total_episodes"]), 0), MOST_STATED_EPISODES)
        if rlds_folder.is_dataset(path):
            return min(rlds_folder.stated_episodes(path), MOST_STATED_EPISODES)
    return 0


def whole_recording(path: Path) -> Path:
    """Returns the whole recording's path. A replay buffer's videos are beside it, and must be hashed with it."""
    return path.parent if path.name == BUFFER_WITH_VIDEOS and (path.parent / "videos").is_dir() else path


def match_behind(record: Path, settings: ReaderSettings) -> Iterator[Path]:
    """Yields the paths that a source may have matched to give a record at that path."""
    yield from (record, record / BUFFER_WITH_VIDEOS)
    if len(record.parts) >= 3 and record.parts[-3] == "data" and campaign.may_select(record, settings):
        yield record.parents[2]


def open_recording(reading: "Reading") -> "Recording":
    known = format_of(reading.path)
    if known is None:
        found = format_by_signature(reading.path) if reading.path.is_file() else None
        what = (
            f"this is {found}" if found else f"this {'file' if reading.path.is_file() else 'folder'} is not a recording"
        )
        expected = ", ".join(known.description for known in FORMATS)
        holds_some = any(map(format_of, reading.path.glob("*")))
        remedy = "The folder holds recordings: end the source's path with `/*`." if holds_some else None
        if found == "an HDF5 file":
            remedy = "End its name with `.h5`."
        elif found:
            remedy = "Save its arrays as HDF5 or Zarr, or add the record to `exclude`."
        raise BadInputError(Code.SOURCE_FORMAT, f"{what}. episeal reads {expected}", None, remedy)
    if unfit := [name for name, one in reading.settings.features.items() if bool(one.topic) != (known is BAG)]:
        has, needs = ("from", "topic") if known is BAG else ("topic", "from")
        message = f"`{unfit[0]}` has `{has}`, but a feature of {known.description} needs `{needs}`"
        raise BadInputError(Code.SOURCE_SETTING, message)
    return known.reader()(reading)
