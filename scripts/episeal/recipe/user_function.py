"""`transform`: the user's own Python function. Its text is read with the recipe, and travels in the plan."""

import hashlib
import re
from importlib.util import decode_source
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from episeal.model import limits
from episeal.recipe.section import Section, Texts


class UserFunction(BaseModel, frozen=True):
    """A function and its file's text. `file` has no folder, so that a release is the same wherever it is built."""

    file: str
    function: str
    text: str
    reads: tuple[str, ...] = ()

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def copy_in_release(self) -> str:
        return f"provenance/transforms/{re.sub(r'[^A-Za-z0-9_-]', '_', Path(self.file).stem):.100}-{self.sha256:.12}.py"

    def __str__(self) -> str:
        return f"{self.file}:{self.function} (SHA-256 {self.sha256:.12})"


class FunctionEntry(Section):
    """A function of your own. A bare `file.py:function` stands for `{function: ...}`."""

    place = "under `transform`"

    function: str = Field(description="A Python file and a function in it, as `rig.py:recalibrate`.")
    reads: Texts = Field([], description="The dropped features that it still needs, by their names after `rename`.")


def _loaded(given: Any) -> Any:
    if isinstance(given, UserFunction) or (isinstance(given, dict) and "text" in given):  # from a plan
        return given
    entry = FunctionEntry.model_validate(given if isinstance(given, dict) else {"function": given})
    name, _, function = (part.strip() for part in entry.function.rpartition(":"))
    if not (name and function.isidentifier()):
        raise ValueError("give a Python file and a function in it, as in `rig.py:recalibrate`")
    path = Path(name).expanduser()
    try:
        if not path.is_file():
            raise ValueError(f"there is no file {name}. Its path starts at the working directory, like a source's.")
        if path.stat().st_size > limits.FUNCTION_BYTES.value:
            raise ValueError(f"{name} has over {limits.FUNCTION_BYTES.value:,} bytes. Keep data out of it.")
        text = decode_source(path.read_bytes())
        defined = compile(text, name, "exec", dont_inherit=True).co_names
    except OSError as error:
        raise ValueError(f"{name} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"{name} is not UTF-8 text. Save it as UTF-8.") from error
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"{name} is not valid Python in UTF-8: {error}") from error
    if function not in defined:
        raise ValueError(f"{name} defines no `{function}`")
    return {"file": path.name, "function": function, "text": text, "reads": entry.reads}


FunctionInFile = Annotated[UserFunction, BeforeValidator(_loaded, json_schema_input_type=FunctionEntry | str)]
