"""Plans a run, plays it, and shrinks what it finds."""
