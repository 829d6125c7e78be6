"""Compares two contracts."""
