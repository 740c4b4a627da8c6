"""What rules run: loads this package, and nothing else, from outside the job's environment.

Putting the package's parent on the path would let the launcher's libraries leak into a conda job.
"""

import importlib.util
import os
import signal
import sys
from pathlib import Path


class WithoutPandas:
    """pyarrow imports pandas wherever it finds it, which takes longer than most steps do."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # any step may die at any moment, so none waits for its threads
    if sys.argv[1] != "export":  # tsfile needs it
        sys.meta_path.insert(0, WithoutPandas())
    specification = importlib.util.spec_from_file_location("episeal", Path(__file__).parents[1] / "__init__.py")
    assert specification and specification.loader  # noqa: PT018
    sys.modules["episeal"] = package = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(package)
    importlib.import_module("episeal.runtime.tuning").tune_process()
    status = importlib.import_module("episeal.launch.job").main()
    sys.stderr.flush()
    os._exit(status)  # every file is closed, and taking the libraries down in order takes a tenth of a second
