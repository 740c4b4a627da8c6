"""The values of the keys for bags. Other timed streams share `MaxAge`."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

from episeal.model import limits
from episeal.recipe.section import Section, as_list

Clock = Literal["header", "receive"]
MaxAge = Annotated[
    float,
    Field(gt=0, allow_inf_nan=True),
    BeforeValidator(lambda given: math.inf if str(given).lower().lstrip("+.") == "inf" else given),
    PlainSerializer(lambda seconds: seconds if math.isfinite(seconds) else ".inf"),  # JSON has no infinity
]
MarkerValue = Annotated[
    str,
    BeforeValidator(lambda given: str(given).lower() if isinstance(given, bool) else given),
    WithJsonSchema({"type": ["string", "boolean", "number"]}),
]


class Markers(Section):
    """A topic whose messages start and stop episodes. A bare topic stands for `{topic: ...}`."""

    place = "in a source's `episode_markers`"

    topic: str = Field(description="Without `start`, false stops an episode and any other message starts one.")
    field: str = Field("data", description="The field that `start` and `stop` are compared with.")
    start: MarkerValue | None = Field(None, description="The value that starts an episode.")
    stop: MarkerValue | None = Field(
        None, description="The value that ends an episode. By default, the next start does."
    )


def _definitions(given: Any) -> Any:
    """Reads the .msg files. Their texts go into the plan, so that editing a definition converts the record again."""
    if isinstance(given, dict):
        return given
    texts = {}
    for name in given if isinstance(given := as_list(given), list) else [given]:
        place = Path(str(name)).expanduser()
        if not (paths := sorted(place.rglob("*.msg")) if place.is_dir() else [place] if place.is_file() else []):
            raise ValueError(f"{name} is neither a .msg file nor a folder that holds some")
        for path in paths:
            if path.stat().st_size > limits.DEFINITION_BYTES.value:
                raise ValueError(f"{path.name} has over {limits.DEFINITION_BYTES.value:,} bytes")
            # Only the path as it was typed counts, so that a release does not depend on the project's folder.
            package = (path.parent.parent.name if path.parent.name == "msg" else path.parent.name).strip(".") or "own"
            # Only comments can hold other characters than ASCII.
            texts[f"{package}/msg/{path.stem}"] = path.read_text(encoding="utf-8-sig", errors="replace")
    return texts


AnyMarkers = Annotated[
    Markers,
    BeforeValidator(
        lambda given: given if isinstance(given, dict) else {"topic": given}, json_schema_input_type=Markers | str
    ),
]
MessageTypes = Annotated[dict[str, str], BeforeValidator(_definitions, json_schema_input_type=list[str] | str)]
