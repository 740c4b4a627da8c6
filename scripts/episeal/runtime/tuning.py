"""Settings for a process that is episeal's own. They take effect only before NumPy and pydantic are imported."""

import gc
import os
import platform


def tune_process() -> None:
    # Jobs run side by side, and idle pools of BLAS threads only slow each start.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # one heap with NumPy: a sixth less at the peak
    os.environ.setdefault("SVT_LOG", "1")  # errors only, in place of a banner for every clip
    if platform.machine() == "x86_64":
        # NumPy's AVX-512 sort takes five times as long as its AVX2 one on AMD's Zen 4. Its AVX-512 sines and
        # logarithms also differ in the last bit, so without them the nodes of a mixed cluster agree.
        os.environ.setdefault("NPY_DISABLE_CPU_FEATURES", "X86_V4 AVX512_ICL AVX512_SPR")
    collect_rarely()


def collect_rarely() -> None:
    gc.set_threshold(50_000)  # imports and records make many objects, and hardly any cycles
