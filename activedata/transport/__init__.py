"""How a client reaches the service."""
