"""One module per command. Each only parses and delegates, and imports what is heavy when it runs."""
