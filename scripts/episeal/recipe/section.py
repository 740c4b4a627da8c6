"""The base of every part of a recipe."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

from episeal.model.names import composed, suggestion

SAFE_NAME = re.compile(r"\w[\w.-]{0,99}")


def _safe_name(name: str) -> str:
    name = composed(name)
    if not SAFE_NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} is not a safe folder name: use up to 100 letters, digits, `_`, `.` and `-`, "
            "and start with a letter or digit"
        )
    return name


def as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | dict) else given


Name = Annotated[str, AfterValidator(_safe_name)]
Texts = Annotated[list[str], BeforeValidator(as_list, json_schema_input_type=list[str] | str)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _explain_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if unknown := [str(key) for key in given if key not in known]:
            raise ValueError("; ".join(f"unknown key `{key}`: {suggestion(key, known)}" for key in unknown))
        # A key with nothing after it is what remains when its entries are commented out.
        return {key: value for key, value in given.items() if value is not None}
