"""Sealed, verified, reproducible dataset releases."""

__version__ = "0.2.0"
