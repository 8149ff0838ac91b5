"""What users call: publishing, queries and the handler runner."""
