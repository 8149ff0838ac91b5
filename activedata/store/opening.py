"""From a store's path or URL to its database."""

from __future__ import annotations

import os
import re
from pathlib import Path

from activedata.errors import InvalidStore, how_to_install, quote
from activedata.store.database import Database
from activedata.store.sqlite import SQLite

# A mistyped URL, or libpq's other notation. As a file's name it would be shown, password and all.
_NEARLY_A_URL = re.compile(r"^\s*(postgres(ql)?|amqps?)(:|//)|^[^/]+:[^/]*@|(^|\s)password\s*=", re.IGNORECASE)


def open_store(store: str | Path, *, create: bool) -> Database:
    """Raises `InvalidStore` unless there is a store there, or `create` lets it make one."""
    path = path_of(store)
    return _open_postgres(str(store), create) if path is None else SQLite(path, create=create)


def path_of(store: str | Path) -> Path | None:
    """The store's file, or None if it is in PostgreSQL."""
    scheme, is_url, _ = str(store).partition("://")
    if is_url and scheme in ("postgresql", "postgres"):
        return None
    if is_url or _NEARLY_A_URL.search(scheme):
        shown = f"{scheme}://" if scheme.replace("+", "").isalnum() else "that"
        raise InvalidStore(
            f"A store is a file's path or a postgresql:// URL, and {shown} is neither. "
            "A broker is amqp://, and a service http://."
        )
    if str(store) in ("", ":memory:") or "\x00" in str(store):
        raise InvalidStore(f"{quote(str(store))} is not a file's path. For a throwaway store, use activedata.testing.")
    return Path(os.path.expanduser(store))


def _open_postgres(url: str, create: bool) -> Database:
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise InvalidStore(f"A PostgreSQL store needs psycopg. {how_to_install('postgres')}") from None
    from activedata.store.postgres import Postgres
    from activedata.store.postgres_url import Address

    return Postgres(Address.parse(url), create=create)
