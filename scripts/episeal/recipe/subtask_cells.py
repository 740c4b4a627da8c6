"""The review sheet's cell `subtasks`: one line for each, such as `35: grasp the cube`."""

import re

from episeal.model.subtasks import Subtask, Subtasks

# A digit right after the colon makes a time, such as 0:35.
LINE = re.compile(r"([0-9]{1,9}) ?[:\N{FULLWIDTH COLON}](?![0-9]) ?(.+)")
SECOND_ON_A_LINE = re.compile(r"(?:[;|]|(?<![0-9]),|\\n) ?[0-9]+ ?:(?![0-9])")
DEBRIS = re.compile("_x000D_|\0")  # Excel's spelling of a carriage return, and the padding of some exports
FORM = "Write one line for each subtask, with the frame at which it starts, as in `35: grasp the cube`."


def parse_subtasks(cell: str) -> Subtasks:
    """Raises ValueError with the cause. Spaces, blank lines and the order of the lines do not matter."""
    texts: dict[int, str] = {}
    for typed in DEBRIS.sub("", cell).splitlines():
        if not (line := " ".join(typed.split())):
            continue
        if not (match := LINE.fullmatch(line)) or SECOND_ON_A_LINE.search(line):
            raise ValueError(f"`subtasks` has the line {line!r:.80}. {FORM}")
        frame = int(match[1])
        if frame in texts:
            raise ValueError(f"`subtasks` has two lines for frame {frame}. Keep one, or move one to another frame.")
        texts[frame] = match[2]
    return tuple(Subtask(frame, text) for frame, text in sorted(texts.items()))


def check_subtasks(subtasks: Subtasks, frames: int) -> None:
    """Raises ValueError if one starts at a frame that the source's episode does not have."""
    for subtask in subtasks:
        if subtask.frame >= frames:
            raise ValueError(f"`subtasks` has frame {subtask.frame}, and the source's last frame is {frames - 1}")
