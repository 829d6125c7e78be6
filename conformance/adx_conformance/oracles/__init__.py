"""Oracles: each says what is wrong with an exchange, or abstains."""
