"""Makes rows at a fixed rate from streams of timed samples. It knows no file format, and no values."""
