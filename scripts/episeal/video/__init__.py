"""MP4 files: their packets, and decoding, cutting and encoding them."""
