"""The codes of the warnings that concern each episode, for `where` and provenance/episodes.csv."""

from collections import defaultdict
from collections.abc import Iterable

from episeal.model.codes import Code
from episeal.model.findings import Finding, having

WARNINGS = "warnings"
# These compare an episode with the others that are kept, or describe the release, so `where` cannot read them.
_WITHOUT_OWN_KEY = (
    *(Code.SPLIT_LEAK, Code.SPLIT_EMPTY, Code.SOURCE_SPLITS, Code.COPY_DROPPED, Code.LABEL_UNJUDGED),
    *(Code.DEAD_CHANNEL, Code.NARROW_RANGE, Code.VIDEO_LONG, Code.VIDEO_CODECS, Code.VIDEO_REENCODED),
    *(Code.SETTING_UNUSED, Code.SOURCE_PASSED_OVER, Code.TASKS_REPLACED, Code.TAKE_SHORT, Code.CARRY_LOST),
    *(Code.NO_SIGNAL, Code.NEXT_CAMERA, Code.BASE_ACTION, Code.TRAINER_LIMIT),
    *(Code.ROBOTS_LOST, Code.EPISODES_STALE, Code.HUB_LIMIT, Code.LICENCE_UNKNOWN),
)
ABOUT_A_RELEASE = {  # with what to do instead
    Code.DUPLICATE.id: "Set `drop_duplicates: true`.",
    Code.ODD_LENGTH.id: "Use `frames` or `seconds`.",
    Code.NO_MOTION.id: "Use `idle_share`.",
    Code.PLACEHOLDER_TASK.id: "Use `task`.",
    Code.CAMERA_DELAY.id: "Set `delay`, or use `record`.",
} | {code.id: "Drop such episodes in the review sheet." for code in _WITHOUT_OWN_KEY}
# Only a camera's trace raises these, so a condition on them needs one. Its measure tells if there is one.
NEEDS_MEASURE = {Code.REPEATED.id: "repeated_share", Code.CAMERA_SWAPPED.id: "camera_swapped"}


class EpisodeWarnings:
    """A warning about a whole record concerns each of its episodes, unless it is one of those `ABOUT_A_RELEASE`."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self._codes: dict[tuple[str | None, int | None], set[str]] = defaultdict(set)
        for finding in having("warning", findings):
            if finding.episode is not None or finding.code not in ABOUT_A_RELEASE:
                self._codes[finding.record, finding.episode].add(finding.code)

    def of(self, record: str, number: int, index: int | None = None) -> list[str]:
        """A warning about the release names an episode by its `index` there."""
        places = [(record, number), (record, None), *([] if index is None else [(None, index)])]
        return sorted({code for place in places for code in self._codes.get(place, ())})
