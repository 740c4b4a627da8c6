"""Sealed, verified, reproducible dataset releases."""

__version__ = "0.1.0"
