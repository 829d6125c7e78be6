"""Scenarios: the type, its file formats, and the built-in ones."""
