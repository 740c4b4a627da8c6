"""Runs the lines that a card tells its reader to run."""

import os
import re
import subprocess


def card_blocks(sealed, language):
    text = (sealed.root / "README.md").read_text().replace("path/to/this/folder", str(sealed.root))
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def shell(script, **environment):
    done = subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, env=os.environ | environment, check=False
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout + done.stderr


def working_copy(sealed):
    """Returns the folder that the card's first lines make."""
    return shell(f'{card_blocks(sealed, "sh")[0].rstrip()} && printf %s "$DATASET"')


def train_options(sealed, **environment):
    """The arguments that the shell gives to `lerobot-train`."""
    return shell(
        "lerobot-train() { printf '%s\\n' \"$@\"; }\n" + card_blocks(sealed, "sh")[1], **environment
    ).splitlines()
