"""RLDS datasets, as TensorFlow Datasets stores them. TensorFlow is not needed."""
