"""Notices which files the user's function uses, so that none of them is missing from the cache keys.

Python's audit events show each file that Python opens. A reader in C raises none, so the paths that the user's code
holds, or hands to a library, count too.
"""

import functools
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from types import FrameType, ModuleType
from typing import Any

SYSTEM = ("/dev", "/proc", "/sys", "/usr/lib", "/usr/share/zoneinfo")
IMPORTER = "<frozen importlib"
_of_thread = threading.local()


@functools.cache
def _installed_folders() -> tuple[str, ...]:
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    own = str(Path(__file__).parents[1])
    return tuple(f"{os.path.realpath(folder)}/" for folder in (*SYSTEM, *libraries, own))


def _is_installed(path: str) -> bool:
    return f"{os.path.realpath(path)}/".startswith(_installed_folders())


@functools.cache
def _is_users_module(file: str) -> bool:
    return file.endswith(".py") and Path(file).is_file() and not _is_installed(file)


@functools.cache
def _listen() -> None:
    """Add the audit hook. It cannot be removed, so it does nothing for a thread that is not watched."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("open", "os.listdir", "os.scandir", "sqlite3.connect") and (
            watch := getattr(_of_thread, "watch", None)
        ):
            is_written = event == "open" and arguments[2] & os.O_ACCMODE != os.O_RDONLY and arguments[2] & os.O_CREAT
            watch.opened(arguments[0], sys._getframe(1), is_written=bool(is_written))

    sys.addaudithook(hook)


class FileWatch:
    """Collects the paths that one function uses. `file` is the name under which its text was compiled."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._used: set[Path] = set()
        self._written: set[Path] = set()
        self._judged: set[tuple[str, bool]] = set()

    @property
    def used(self) -> set[Path]:
        """The files and folders that it has read so far, apart from those that it wrote itself."""
        return self._used - self._written

    @contextmanager
    def watching(self) -> Iterator[None]:
        _listen()
        profiler = sys.getprofile()
        _of_thread.watch = self
        sys.setprofile(self._on_call)
        try:
            yield
        finally:
            sys.setprofile(profiler)
            _of_thread.watch = None

    def _is_users(self, frame: FrameType | None) -> bool:
        file = frame.f_code.co_filename if frame else ""
        return file == self._file or _is_users_module(file)

    def opened(self, name: object, frame: FrameType | None, *, is_written: bool) -> None:
        while frame and not self._is_users(frame):
            if frame.f_code.co_filename.startswith(IMPORTER):
                return  # a library reads its own settings, and a module of the user's is noted when it runs
            frame = frame.f_back
        if frame and isinstance(name, str | bytes | PurePath):
            if is_written:
                self._written.add(Path(os.path.abspath(os.fsdecode(name))))  # noqa: PTH100
            else:
                self._note(os.fsdecode(name), may_be_folder=True)

    def _on_call(self, frame: FrameType, event: str, returned: object) -> None:
        if event not in ("call", "return"):
            return
        if self._is_users(frame):
            if event == "return":
                module = [frame.f_code.co_filename] if frame.f_code.co_filename != self._file else []
                self._note_values([*module, *frame.f_code.co_consts, *frame.f_locals.values()])
        elif self._is_users(frame.f_back):
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            if package not in sys.stdlib_module_names:
                if event == "call":
                    self._note_values(list(frame.f_locals.values()), may_be_folder=True)
            elif event == "return":  # a path that `os.path.join` or pathlib has made
                self._note_values([returned])

    def _note_values(self, values: Iterable[object], *, may_be_folder: bool = False) -> None:
        for value in values:
            if isinstance(value, PurePath):
                self._note(str(value), may_be_folder=may_be_folder)
            # A bare word, such as `action`, is more likely a key than the file that happens to have its name.
            elif isinstance(value, str) and value.strip("./") and ("." in value or "/" in value):
                self._note(value, may_be_folder=may_be_folder)

    def _note(self, name: str, *, may_be_folder: bool) -> None:
        if (name, may_be_folder) in self._judged:
            return
        is_there = os.path.isfile(name) or (may_be_folder and os.path.isdir(name))  # noqa: PTH112, PTH113 (any text)
        if is_there and not _is_installed(name) and "__pycache__" not in name:
            self._used.add(Path(os.path.abspath(name)))  # noqa: PTH100 (a link may be moved, so it keeps its name)
        self._judged.add((name, may_be_folder))

    def forget_modules(self) -> None:
        """Make the next function import this one's modules again. Its own watch would otherwise not see them."""
        used = {str(path) for path in self.used}
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if type(module) is ModuleType else None
            if file and os.path.abspath(file) in used:  # noqa: PTH100
                sys.modules.pop(name, None)
