"""Video files: their packets, and decoding, cutting, retiming and encoding them."""
