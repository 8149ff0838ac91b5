"""Commands in, events out: batches, duplicates, parking, deadlines, subscriptions and retention."""
