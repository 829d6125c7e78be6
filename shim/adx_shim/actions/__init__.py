"""Invoke requests: decoded and validated once, then turned by the dialect into options for the guest."""
