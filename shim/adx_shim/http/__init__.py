"""The HTTP surface, on Falcon."""
