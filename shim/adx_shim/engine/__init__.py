"""Runs environments on yr. Nothing outside this package imports it."""
