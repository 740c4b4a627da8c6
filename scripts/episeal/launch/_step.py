"""Runs a step, or the fork server. It loads this package, and nothing else, from outside the job's environment.

Putting the package's parent on the path would let the launcher's libraries leak into a conda job.
"""

import importlib.util
import signal
import sys
from pathlib import Path

if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # steps are safe to kill, so Ctrl-C need not wait for their threads
    specification = importlib.util.spec_from_file_location("episeal", Path(__file__).parents[1] / "__init__.py")
    assert specification and specification.loader  # noqa: PT018
    sys.modules["episeal"] = package = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(package)

    from episeal.runtime.tuning import tune_process

    tune_process()  # before NumPy is imported

    if sys.argv[1] == "serve":
        from episeal.launch.fork_server import serve

        serve(descriptor=int(sys.argv[2]))
    else:
        from episeal.launch.job import main

        sys.exit(main(sys.argv[1:]))
