"""Describing, sealing, verifying and mending a release, and the report of a build."""
