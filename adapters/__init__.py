"""Adapters publish what other systems do to data. They use only the public client."""
