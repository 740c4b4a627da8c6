"""`python -m episeal.demo FOLDER`, which `make demo` runs."""

import sys
from pathlib import Path

from episeal.demo import write_examples
from episeal.runtime.tuning import tune_process

tune_process()
write_examples(Path(sys.argv[1]))
