"""The data container, the image tasks, and one module for each data set. Nothing here needs TensorFlow to import."""
