"""`transform`: the user's own Python function. Its text is read with the recipe, and travels in the plan."""

import ast
import glob
import hashlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from episeal.model import limits
from episeal.model.record import digest_of
from episeal.recipe.named_files import name_in_release, read_named_file
from episeal.recipe.section import Section, Texts

WITH_PATHS = {"with_paths": True}
"""The context of a dump that stays in the project. Any other may reach a cache key or a release."""


class UserFunction(BaseModel, frozen=True):
    """A function and its file's text. `file` has no folder, so that a release is the same wherever it is built.

    `files` are the paths that it may load, and `checksum` is that of their content. `imports` are the top-level modules
    that its code names.
    """

    file: str
    function: str
    text: str
    reads: tuple[str, ...] = ()
    checksum: str = ""
    files: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()

    @model_serializer(mode="wrap")
    def _dumped(self, handler: SerializerFunctionWrapHandler, info: SerializationInfo) -> dict[str, Any]:
        local = () if info.context == WITH_PATHS else ("files", "imports")
        return {key: value for key, value in handler(self).items() if key not in local}

    def entry(self, path: Path | str, **changes: Any) -> dict[str, Any] | str:
        """Return what a recipe says for it, if its file is at that path."""
        name = f"{path}:{self.function}"
        keys = {"reads": list(self.reads), "files": list(self.files)} | changes
        given = {key: value for key, value in keys.items() if value}
        return {"function": name} | given if given else name

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def copy_in_release(self) -> str:
        return name_in_release(self.file, self.sha256, ".py")

    def __str__(self) -> str:
        return f"{self.file}:{self.function} (SHA-256 {self.sha256:.12})"


class FunctionEntry(Section):
    """A function of your own. A bare `file.py:function` stands for `{function: ...}`."""

    place = "under `transform`"

    function: str = Field(description="A Python file and a function in it, as `rig.py:recalibrate`.")
    reads: Texts = Field([], description="The dropped features that it still needs, by their names after `rename`.")
    files: Texts = Field([], description="The files, folders and modules of your own that it loads.")
    checksum: str = Field("", description="Stops the build if `files` have changed. A kept recipe has it.")


def files_below(listed: str) -> list[Path]:
    """Return the file at a path of `files`, or those in its folder."""
    path = Path(listed)
    if not path.is_dir():
        return [path]
    names = glob.glob("**", root_dir=path, recursive=True, include_hidden=True)  # noqa: PTH207 (it follows links)
    return [path / name for name in sorted(names) if "__pycache__" not in name and (path / name).is_file()]


def checksum_of(listed: Iterable[str]) -> str:
    """Return one checksum of the content of `files`, whatever folder they are in."""
    hashes = []
    for place, name in enumerate(listed):
        for path in files_below(name):
            with path.open("rb") as file:
                hashes.append([place, str(path.relative_to(name)), hashlib.file_digest(file, "sha256").hexdigest()])
    return digest_of(hashes) if hashes else ""


def _imported_by(code: bytes) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # a listed file need not be one that is imported
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]


def _dependencies(entry: FunctionEntry, text: str) -> dict[str, Any]:
    listed = [str(Path(name).expanduser()) for name in entry.files]
    try:
        if absent := [name for name in listed if not (Path(name).is_file() or Path(name).is_dir())]:
            raise ValueError(f"`files` has {absent[0]}, which is not there. Its path starts at the working directory.")
        checksum = checksum_of(listed)
        modules = [path.read_bytes() for name in listed for path in files_below(name) if path.suffix == ".py"]
    except OSError as error:
        raise ValueError(f"{error.filename} cannot be read: {error.strerror}") from error
    if entry.checksum not in ("", checksum):
        raise ValueError(
            f"its `files` ({', '.join(listed)}) no longer have this `checksum`. "
            "Restore them, or remove `checksum` to build another release with them as they are."
        )
    imports = {name for code in (text.encode(), *modules) for name in _imported_by(code)}
    return {"checksum": checksum, "files": listed, "imports": sorted(imports)}


def _loaded(given: Any) -> Any:
    if isinstance(given, UserFunction) or (isinstance(given, dict) and "text" in given):  # from a plan
        return given
    entry = FunctionEntry.model_validate(given if isinstance(given, dict) else {"function": given})
    name, _, function = (part.strip() for part in entry.function.rpartition(":"))
    if not (name and function.isidentifier()):
        raise ValueError("give a Python file and a function in it, as in `rig.py:recalibrate`")
    path = Path(name).expanduser()
    content = read_named_file(name, limits.FUNCTION_BYTES, "Keep data out of it.")
    try:
        text = decode_source(content)
        defined = compile(text, name, "exec", dont_inherit=True).co_names
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"{name} is not valid Python in UTF-8: {error}") from error
    if function not in defined:
        raise ValueError(f"{name} defines no `{function}`")
    return {"file": path.name, "function": function, "text": text, "reads": entry.reads} | _dependencies(entry, text)


FunctionInFile = Annotated[UserFunction, BeforeValidator(_loaded, json_schema_input_type=FunctionEntry | str)]
