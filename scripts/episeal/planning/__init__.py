"""Deciding what to build. It reads no data and imports nothing heavy, since the Snakefile runs it."""
