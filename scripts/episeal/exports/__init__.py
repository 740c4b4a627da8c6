"""Exports: a release in another format."""
