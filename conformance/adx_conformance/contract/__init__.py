"""The contract: loading it, its normalised model, the lock and drift."""
