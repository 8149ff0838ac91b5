"""Answers IQL queries, each on a connection and a snapshot of its own.

The store cannot join its tables as they are: an edge names a version by a number that is packed inside its row, facts
are packed too, and the newest rows are still in the log. So a query first finds what each variable could be, following
edges outward from its most selective condition (`search`, `walks`, `elements`). Those candidates, the attributes that
it names and the related pairs go into temporary tables, and one SELECT over these gives the answer (`tables`).
"""
