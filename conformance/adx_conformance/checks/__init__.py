"""Judging answers: by the contract, by the rules that only its prose states, and against each other."""
