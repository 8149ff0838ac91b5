"""What is kept on disk: the log, and the tables that follow from it."""
