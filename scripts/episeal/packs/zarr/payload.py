"""The payload of a store record. Its files are the store's files, except for the root's attributes."""

from typing import Any

from pydantic import BaseModel

from episeal.model.manifest import FeatureProof, Fingerprint
from episeal.recipe.dataset import Dataset
from episeal.recipe.source import Source


class Kept(BaseModel):
    number: int
    steps: int
    fingerprint: Fingerprint
    details: dict[str, Any]


class Payload(BaseModel):
    """The description of one store. `arrays` and `logical_bytes` come from reading it back."""

    episodes: list[Kept]
    arrays: dict[str, dict[str, Any]] = {}
    logical_bytes: int = 0
    proof: dict[str, FeatureProof] = {}


def category_of(record_id: str, source: Source) -> str:
    return source.category or record_id.rpartition("/")[2].removesuffix("_train")


def horizon_of(dataset: Dataset) -> int | None:
    return dataset.preprocessing.horizon if dataset.store_schema else None
