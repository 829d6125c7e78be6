"""Pointers, documents and errors, which every other layer uses."""
