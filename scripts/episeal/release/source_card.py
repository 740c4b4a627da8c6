"""Reads the licence terms from the YAML front matter of a source's card."""

import json
import re
from pathlib import Path

import yaml

UNREADABLE = "unreadable (see its card)"
READ_BYTES, PARSED_CHARACTERS = 2**22, 2**16
OPENING = re.compile(r"\s*---[ \t]*\n")
CLOSING = re.compile(r"^---[ \t]*$", re.MULTILINE)
KEYS = ("license", "license_name")
KEY = r"""["']?license(?:_name)?["']?[ \t]*:"""
# A key at the top level, and the lines that continue its value.
ENTRY = re.compile(rf"^{KEY}.*(?:\n(?:[ \t#\]-].*|$))*+", re.MULTILINE)


def licence_in(card: Path) -> str | None:
    """Returns a card's licence terms as one text, or UNREADABLE if it may state some that cannot be read."""
    with card.open("rb") as file:
        start = file.read(READ_BYTES)
    text = re.sub(r"\r\n?", "\n", start.decode(json.detect_encoding(start), errors="replace"))
    if not (opening := OPENING.match(text)):
        return None
    front, *body = CLOSING.split(text[opening.end() :], maxsplit=1)
    if not body and len(start) == READ_BYTES:
        return UNREADABLE
    if not re.search(KEY, front):
        return None
    # If the front matter is too long or is broken elsewhere, the licence's own entries may still be valid.
    for part in (front, "\n".join(ENTRY.findall(front))):
        try:
            return ", ".join(_terms(part)) or None
        except (yaml.YAMLError, ValueError, OverflowError, RecursionError):
            continue
    return UNREADABLE


def _terms(front: str) -> list[str]:
    if len(front) > PARSED_CHARACTERS:
        raise ValueError("too long")
    # Composing builds no values, so an alias stays one shared node however often it is used.
    root = yaml.compose(front, yaml.SafeLoader)
    if not isinstance(root, yaml.MappingNode):
        raise ValueError("not a mapping")
    if any(key.value == "<<" for key, _ in root.value):
        raise ValueError("a merged mapping may hold terms")
    ids, names = (_texts([value for key, value in root.value if key.value == wanted]) for wanted in KEYS)
    if names and "other" in ids:
        return [f"other ({', '.join(names)})" if one == "other" else one for one in ids]
    return list(dict.fromkeys([*ids, *names]))


def _texts(values: list[yaml.Node]) -> list[str]:
    """Returns the terms in these values, each of which is one term or a list of terms."""
    nodes = dict.fromkeys(
        node for one in dict.fromkeys(values) for node in (one.value if isinstance(one, yaml.SequenceNode) else [one])
    )
    if not all(isinstance(node, yaml.ScalarNode) for node in nodes):
        raise ValueError("a term is not text")
    texts = [" ".join(node.value.split()) for node in nodes if not node.tag.endswith(":null")]
    if not all(text.isprintable() for text in texts):
        raise ValueError("a term has control characters")
    return list(dict.fromkeys(filter(None, texts)))
