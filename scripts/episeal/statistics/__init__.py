"""Statistics of rows and of pictures."""
