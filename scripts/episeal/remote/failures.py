"""Network failures: which ones are retried, and how they are reported without revealing a secret."""

import os
import re
import time
from collections.abc import Callable
from typing import TypeVar

from episeal.model.findings import UserError
from episeal.runtime.terminal import warn

Result = TypeVar("Result")
TIMEOUT = "EPISEAL_REMOTE_TIMEOUT"
WAITS = (1, 2, 4, 8, 16)
PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
SHORTEST_SECRET = 8  # a shorter value is a switch such as `true`, not a secret
SECRET_VARIABLE = re.compile(r"(HF|HUGGING_FACE|AWS|GOOGLE)_.*(TOKEN|KEY|KEY_ID)")


class PassingError(UserError):
    """A transient failure, which a retry may fix. `wait` is the delay in seconds that the server asked for."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class TooSlowError(PassingError):
    """A request to a bucket ran out of time."""


class ChangedError(UserError):
    """An object has changed since it was listed. The caller adds the remedy to the message."""


def timeout() -> int:
    """Return how many seconds to wait for a server that sends nothing."""
    given = os.environ.get(TIMEOUT) or "120"
    if not given.isdecimal() or int(given) < 1:
        raise UserError(f"{TIMEOUT} is {given!r}. Set it to a whole number of seconds, or unset it.")
    return int(given)


def redacted(text: str) -> str:
    """Remove secrets from a text. Servers repeat keys in their responses, and a signed URL is itself a credential."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text))
    text = re.sub(r"\bhf_[A-Za-z0-9]{20,}", "(a token)", text)  # such as the one that `hf auth login` stores
    for name, value in os.environ.items():
        if len(value) >= SHORTEST_SECRET and SECRET_VARIABLE.fullmatch(name):
            text = text.replace(value, f"${name}")
    return text


def patiently(work: Callable[[], Result], progress: Callable[[], object] = lambda: None) -> Result:
    """Call `work`, and retry it after transient failures. It must be safe to repeat.

    The count of retries starts again whenever the value of `progress` changes.
    """
    waits, reached = iter(WAITS), progress()
    while True:
        try:
            return work()
        except PassingError as error:
            if progress() != reached:
                waits, reached = iter(WAITS), progress()
            if (wait := next(waits, None)) is None:
                raise UserError(f"{error} Run the command again later; what was transferred is kept.") from error
            seconds = wait if error.wait is None else error.wait
            warn(f"{error} Trying again in {seconds:g} s.")
            time.sleep(seconds)
