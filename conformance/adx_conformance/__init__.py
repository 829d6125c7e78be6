"""Holds ADX servers against their contract and against each other."""
