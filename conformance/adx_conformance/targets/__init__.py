"""The servers under test: starting them, reaching them, and a scratch place on each."""
