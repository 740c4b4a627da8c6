"""Describing, sealing, verifying and repairing a release, and the report of a build."""
