"""The ADX HTTP API, served with Falcon over the yr runtime."""
