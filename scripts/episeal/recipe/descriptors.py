"""What an entry point names: a light description of a format, an export or a check.

It only names its code, so that planning imports none of their libraries.
"""

import pkgutil
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from pydantic import Field

from episeal.model.codes import CodeDefinition
from episeal.model.findings import BadInputError, UserError
from episeal.model.project import MissingExtraError, extras
from episeal.recipe.encoding import Encoding
from episeal.recipe.reading import FormatSettings
from episeal.recipe.section import Section


class ExportSettings(Section):
    """The base of each export's keys."""

    place = "in an entry of `exports`"

    format: str = Field(description="The name of the export's format.")


class CheckSettings(Section):
    """The base of each check's keys."""

    place = "under a plug-in's name in `check`"


class Package(NamedTuple):
    """Another distribution than episeal. `module` is the top-level module of its entry point."""

    name: str
    version: str
    module: str


def title_of(noun: str, name: str, package: Package | None) -> str:
    return f"the {noun} `{name}` of " + (f"the plug-in {package.name} {package.version}" if package else "episeal")


def described(error: BaseException) -> str:
    """Say in one line what a plug-in raised, and where."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_located = not isinstance(error, ImportError | SyntaxError)
    place = f" ({Path(frame.filename).name}, line {frame.lineno})" if is_located else ""
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}{place}"


@dataclass(kw_only=True, eq=False)
class Plugin:
    """`libraries` are the distributions whose versions can change its results, and `codes` are its own findings.

    Loading sets `name`, and also `package` unless it is one of episeal's own.
    """

    NOUN: ClassVar[str]
    SETTINGS: ClassVar[type[Section]]

    settings: type[Section]
    libraries: tuple[str, ...] = ()
    codes: tuple[CodeDefinition, ...] = ()
    name: str = field(default="", init=False)
    package: Package | None = field(default=None, init=False)

    @property
    def title(self) -> str:
        return title_of(self.NOUN, self.name, self.package)

    def failure(self, cause: str) -> UserError:
        return UserError(f"Stopped by {self.title}: {cause}.\nReport that to its authors, or use another version.")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Name the plug-in as the cause of an error, which must not pass for bad input or for an error of episeal."""
        try:
            yield
        except (BadInputError, UserError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            if self.package:
                raise self.failure(described(error)) from error
            if isinstance(error, ModuleNotFoundError) and error.name in extras():
                raise MissingExtraError(f"The {self.NOUN} `{self.name}`", error.name) from error
            raise

    def call(self, function: str, *arguments: Any, returns: type[Any], **options: Any) -> Any:
        with self.running():
            result = pkgutil.resolve_name(function)(*arguments, **options)
        if not isinstance(result, returns):
            raise self.failure(f"{function} returned {type(result).__name__}, not {returns.__name__}")
        return result


@dataclass(kw_only=True, eq=False)
class Format(Plugin):
    """A source format. `read` takes a `Reading`, and returns a `Recording`.

    A path is identified by `recognises`, or else by `suffixes`, which a record's id omits. `encodes` and
    `stated_episodes` are guesses, for sizing and placing jobs.
    """

    NOUN = "format"
    SETTINGS = FormatSettings

    description: str
    read: str
    settings: type[Section] = FormatSettings
    suffixes: tuple[str, ...] = ()
    recognises: Callable[[Path], bool] | None = None
    encodes: Callable[[Any, Encoding | None], bool] = lambda _settings, _encoding: True
    stated_episodes: Callable[[Path], int] = lambda _path: 0

    def has(self, path: Path) -> bool:
        if self.recognises is None:
            return path.name.lower().endswith(self.suffixes) and path.is_file()
        with self.running():
            return self.recognises(path)

    def settings_in(self, source: Section) -> Section:
        """Return those of a source's settings that are this format's."""
        return self.settings.model_validate(source.given_of(self.settings))


@dataclass(kw_only=True, eq=False)
class Exporter(Plugin):
    """An export. In its `module`, `write` takes an `Export`, fills its staging folder, and returns a `Written`.

    `check` reads the folder back, before it is sealed and for `episeal check`.
    """

    NOUN = "export"
    SETTINGS = ExportSettings

    module: str
    settings: type[Section] = ExportSettings


@dataclass(kw_only=True, eq=False)
class Check(Plugin):
    """A check of each episode's rows. `run` yields a message for each finding, which gets the `code`.

    It takes the episode and its layout, and then its settings if it has any.
    """

    NOUN = "check"
    SETTINGS = CheckSettings

    run: str
    code: CodeDefinition
    settings: type[Section] = CheckSettings

    def __post_init__(self) -> None:
        self.codes = (self.code,)
