"""Recipe lines as remedies print them, ready to paste."""

import json
import re
from typing import Any

EXAMPLE_TASK = "fold the towel"
QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"')
PLAIN_WORD = re.compile(r"(?!(?:true|false|yes|no|on|off|null)$)[a-z_][\w./-]*", re.ASCII | re.IGNORECASE)


def recipe_line(key: str, value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    unquoted = QUOTED.sub(lambda match: match[1] if PLAIN_WORD.fullmatch(match[1]) else match[0], text)
    return f"`{key}: {unquoted}`"


def missing_settings(fps: object, task: object, usual_fps: int) -> dict[str, str]:
    """Returns an example for the rate and for the task, where neither the source nor the recipe gives one."""
    return ({} if fps else {"fps": str(usual_fps)}) | ({} if task else {"task": EXAMPLE_TASK})


def give_a_task(episode: int) -> str:
    return f"Give it a task in the source, as in `relabel: {{{episode}: {EXAMPLE_TASK}}}`"


def drop_or_skip(*features: str) -> str:
    line = recipe_line("drop_features", list(dict.fromkeys(features)))
    return f"Leave {'them' if features[1:] else 'the feature'} out with {line}, or the episode with `on_error: skip`."
