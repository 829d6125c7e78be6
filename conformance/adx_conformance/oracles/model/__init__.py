"""A model of what the contract's prose promises, which says the right answer with no second server."""
