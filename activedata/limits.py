"""Every bound that a user can meet. docs/reference/limits.md lists the same, and a test keeps them equal."""

NAME_LENGTH = 100
"""Characters in the name of a model, place or transition."""

LABEL_LENGTH = 255
"""Characters in a tag, or in the name of a fact, client, subscription or checkpoint."""

ID_LENGTH = 16_384
"""Characters in an id or a key: the longest file path, with every byte escaped, fits."""

TAGS = 256
"""Tags on one token."""

TOKENS = 10_000
"""Tokens of one item."""

FACTS_BYTES = 65_536
"""Packed bytes of one item's facts, or of a checkpoint's value."""

FACTS_DEPTH = 16
"""Lists and mappings nested in a fact."""

PARENTS = 256
"""Items that one item is `part_of`."""

SAME_AS = 256
"""Items that one `create` names in `same_as`."""

SOURCES = 100_000
"""Items that one command names in `derived_from`, or in `produces`."""

BATCH_ENTRIES = 100_000
"""Entries in a batch."""

BATCH_BYTES = 15 * 2**20
"""Encoded bytes of a batch."""

BATCH_FACTS_BYTES = 128 * 2**20
"""Bytes of facts in the events of a batch, each of which holds all of its item's."""

MODEL_SIZE = 10_000
"""Places, transitions and taggers of one model, together."""

GUARD_LENGTH = 4_096
"""Characters in a `where` expression."""

GUARD_DEPTH = 32
"""Nesting of a `where` expression."""

PARKED = 100_000
"""Commands parked in a store at one time."""

PARKED_PER_ITEM = 1_000
"""Commands parked for one item."""

SUBMITTED = 10_000
"""Commands that `submit` holds in memory before it makes the caller wait."""

SPOOL_BYTES = 256 * 2**20
"""Bytes in the spool of one user and deployment on one machine."""

AUTOMATIC = 100
"""Automatic firings on one item in one commit, beyond one for each of its tokens."""

CHAIN_DEPTH = 1_000
"""Handlers in one chain of cause and effect."""

CHAIN_ITEM_EVENTS = 1_000
"""Events on one item from handlers that have fed themselves, since one outside event."""

CHAIN_EVENTS = 100_000
"""Events on all items from handlers that have fed themselves, since one outside event."""

QUERY_LENGTH = 65_536
"""Characters in an IQL query."""

QUERY_DEPTH = 8
"""Nesting of `and`, `or` and `exists` in a query."""

QUERY_JOINS = 48
"""Variables and relations in a query, together."""

QUERY_ATTRIBUTES = 250
"""Mentions of attributes in a query."""

QUERY_SECONDS = 300
"""Seconds in a query's `timeout`, which is 30 by default."""

QUERY_WORK = 2_000_000
"""Working rows of a query: elements, edges, candidates, pairs and joined rows. Each 256 bytes kept counts as one."""

QUERY_ROWS = 100_000
"""Rows in a query's answer."""

QUERY_BYTES = 32 * 2**20
"""Packed bytes of a query's answer."""

CONFIG_BYTES = 4 * 2**20
"""Bytes in a configuration file."""
