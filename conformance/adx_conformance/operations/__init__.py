"""What the harness knows of each operation, and which one a request is."""
