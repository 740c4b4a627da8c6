"""The parts of a recipe that hold a formula, and the files that the formula names."""

from typing import Any

from pydantic import Field, ValidationInfo, field_validator
from pydantic.json_schema import SkipJsonSchema

from episeal.recipe.formulas import Formula, parse_formula, with_files
from episeal.recipe.section import Section
from episeal.recipe.urdf import Urdf


class WithFormula(Section):
    """`urdfs` is no key. It has the files that `forward` reads, which `value` then names without their folders."""

    place = "in an entry of `derive`"

    value: str
    urdfs: SkipJsonSchema[dict[str, Urdf]] = Field({}, exclude_if=lambda urdfs: not urdfs)

    @classmethod
    def key_names(cls) -> list[str]:
        return [name for name in super().key_names() if name != "urdfs"]

    @field_validator("value")
    @classmethod
    def _is_formula(cls, text: str) -> str:
        parse_formula(text)
        return text.strip()

    @classmethod
    def _other_keys(cls, others: dict[str, Any], own: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if "urdfs" in others:  # from a plan
            return {"urdfs": others.pop("urdfs")} | super()._other_keys(others, own, info)
        return _with_urdfs(own.get("value")) | super()._other_keys(others, own, info)

    @property
    def formula(self) -> Formula:
        return parse_formula(self.value)


def _with_urdfs(text: Any) -> dict[str, Any]:
    if not (isinstance(text, str) and "forward" in text and (links := parse_formula(text).links)):
        return {}
    from episeal.recipe.urdf_reading import read_urdf

    by_path = {path: read_urdf(path) for path in sorted({path for path, _ in links})}
    by_name = {urdf.file: urdf for urdf in by_path.values()}
    for path, link in sorted(links):
        urdf = by_path[path]
        if urdf != by_name[urdf.file]:
            raise ValueError(f"the formula reads two different files named {urdf.file}. Give one another name.")
        urdf.chain(link)
    names = {path: urdf.file for path, urdf in by_path.items()}
    return {"value": with_files(text, names), "urdfs": dict(sorted(by_name.items()))}
