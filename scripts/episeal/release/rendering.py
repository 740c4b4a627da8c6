"""The template engine, set up so that a user's text always stays text."""

import base64
import functools
import json
import math
import re
import shlex
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from episeal.model.findings import counted

MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>&|~$#{}:@]|(?<![^\W_])_|_(?![^\W_])")
CODE_SPAN = re.compile(r"(`[\w .:{}-]+`)")


def _reference(match: re.Match[str]) -> str:
    return f"&#{ord(match[0])};"


def markdown_text(text: Any) -> str:
    """Escapes text as one line of Markdown. Character references work in every dialect, and inside tables."""
    return MARKDOWN_SYNTAX.sub(_reference, " ".join(str(text).split()))


def markdown_prose(text: str) -> str:
    """Escapes one of our sentences, which may quote a user's names. Plain words between backticks stay code."""
    parts = CODE_SPAN.split(" ".join(text.split()))
    return "".join(part if place % 2 else MARKDOWN_SYNTAX.sub(_reference, part) for place, part in enumerate(parts))


def hours_text(hours: float) -> str:
    """Below an hour, it keeps three digits, so that a small task does not show as 0."""
    decimals = 2 - math.floor(math.log10(hours)) if 0 < hours < 1 else 2
    return f"{hours:,.{decimals}f}"


def data_url(content: bytes, media_type: str = "image/jpeg") -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("episeal.release"),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "text": markdown_text,
        "prose": markdown_prose,
        "literal": functools.partial(json.dumps, ensure_ascii=False),  # text or a list of texts, in Python or YAML
        "python": lambda text: "None" if text is None else json.dumps(text),
        "shell": shlex.quote,
        "data_url": data_url,
        "counted": counted,
        "hours": hours_text,
        "number": lambda value: "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4g}",
    }
    environment.tests["starting"] = str.startswith
    return environment


def compile_templates() -> None:
    """Compiles the templates ahead of time, so that the forks of this process need not."""
    environment = _environment()
    for name in environment.list_templates(extensions=["html", "md"]):
        environment.get_template(name)


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)
