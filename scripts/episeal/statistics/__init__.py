"""Statistics of rows and of frames."""
