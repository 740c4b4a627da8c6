"""Threads, progress lines and settings of the process."""
