"""Environments, snapshots and volumes, and the state directory that makes them last."""
