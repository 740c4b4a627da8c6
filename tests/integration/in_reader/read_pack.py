"""Runs where only NumPy is installed: reads an unpacked pack with its own reader."""

import importlib.metadata
import json
import runpy
import sys

field = runpy.run_path(f"{sys.argv[1]}/read_sample.py")["load_rss"](sys.argv[1], frames=slice(1, 3))
installed = [package.name for package in importlib.metadata.distributions()]
print(json.dumps({"installed": installed, "bytes": field.tobytes().hex()}))
