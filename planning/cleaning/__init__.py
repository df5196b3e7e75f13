"""Finding what is wrong in a dataset: near-duplicates, and suspect images and columns."""
