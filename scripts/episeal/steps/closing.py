"""The lines with which a run ends."""

from episeal.model.plan import Plan
from episeal.progress import log


def say(plan: Plan, text: str) -> None:
    """Leaves text for the launcher to print last. A job's own output may go to a cluster's log."""
    log.debug(text)
    path = plan.results.closing_words(plan.run)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a+", encoding="utf-8") as file:
            file.seek(0)
            if text not in file.read():  # jobs side by side often fail for one cause
                file.write(f"{text}\n")
    except OSError:  # a full disk is one of the things that have to be said
        log.error(text)
