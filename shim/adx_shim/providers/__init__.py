"""Provider commands (`provider-commands/1`): a second face on the lifecycle, and the only one on volumes."""

PROVIDER = "yr"
CONNECTION_HEADER = "X-Abx-Connection"
