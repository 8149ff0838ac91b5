"""One plan of a job, whatever the engine, and what works on it."""
