"""Real servers, private to a test run and listening only on loopback."""
