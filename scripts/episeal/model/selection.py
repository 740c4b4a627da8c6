"""Selects as many items as a page has room for."""


def spread(indices: list[int], most: int) -> list[int]:
    """Return at most `most` evenly spaced items, including the first and the last."""
    if len(indices) <= most:
        return indices
    return [indices[step * (len(indices) - 1) // max(most - 1, 1)] for step in range(most)]
