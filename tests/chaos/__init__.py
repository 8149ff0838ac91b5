"""The fault run: a real deployment under seeded faults, and a checker of what came of it."""
