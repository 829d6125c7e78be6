"""An environment's network: its policy, the sockets inside it, and the tunnel out of it."""
