"""The core data types. Nothing here reads a recording or runs a step."""
