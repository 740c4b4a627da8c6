"""`python -m episeal.demo FOLDER`, which `make demo` runs."""

import sys
from pathlib import Path

from episeal.demo import write_examples

write_examples(Path(sys.argv[1]))
