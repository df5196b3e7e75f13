"""The files by which other tools open a version."""
