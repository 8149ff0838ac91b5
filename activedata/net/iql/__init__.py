"""IQL, the provenance query language: its grammar, its checked form, and how its values compare."""
