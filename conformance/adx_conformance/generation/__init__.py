"""Generated requests: drawn by Schemathesis, bound to what exists, and confined."""
