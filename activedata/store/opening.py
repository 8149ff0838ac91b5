"""From a store's path or URL to its database."""

from __future__ import annotations

import os
from pathlib import Path

from activedata.errors import InvalidStore, quote
from activedata.store.database import Database
from activedata.store.sqlite import SQLite


def open_store(store: str | Path, *, create: bool) -> Database:
    """Raises `InvalidStore` unless there is a store there, or `create` lets it make one."""
    scheme, is_url, _ = str(store).partition("://")
    if is_url:
        shown = f"{scheme}://" if scheme.replace("+", "").isalnum() else "that"
        raise InvalidStore(f"A store is a file's path or a postgresql:// URL, and {shown} is neither.")
    if str(store) in ("", ":memory:") or "\x00" in str(store):
        raise InvalidStore(f"{quote(str(store))} is not a file's path. For a throwaway store, use activedata.testing.")
    return SQLite(Path(os.path.expanduser(store)), create=create)
