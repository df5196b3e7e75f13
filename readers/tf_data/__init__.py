"""The only code that imports TensorFlow."""
