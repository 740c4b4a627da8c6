"""The recipe and the review sheet: their keys, and loading them."""
