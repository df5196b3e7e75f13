"""Finding images that look the same."""
