"""PostgreSQL URLs, read so that a password never shows.

A password with an unescaped `@` or `/` would be taken for part of the host or the database's name, and be repeated
in libpq's complaints. So a URL that can be read in two ways is refused, and no refusal quotes any of it.
"""

from __future__ import annotations

import contextlib
import re
import uuid

import attrs
import psycopg
from psycopg.conninfo import conninfo_to_dict

from activedata.errors import InvalidStore

PROGRAM = "activedata"
"""The start of every connection's `application_name`."""

_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "5",
    "tcp_user_timeout": "30000",
    "target_session_attrs": "read-write",
}
_SECRETS = ("password", "sslpassword")
_UNAMBIGUOUS = re.compile(r"postgres(ql)?://([^@/?\x00]*@)?[^@\x00]*")


@attrs.frozen
class Address:
    """Where a database is, and how to log in."""

    name: str
    """The URL without its password and options."""
    options: dict[str, str] = attrs.field(repr=False)
    """For libpq. All the connections of one `Address` have an `application_name` that no other has."""

    @classmethod
    def parse(cls, url: str) -> Address:
        given = _read(url)
        if given is None:
            raise InvalidStore(
                "The PostgreSQL URL is malformed. It is not shown, since it may hold a password. Write "
                "postgresql://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE with libpq's options, and escape these "
                "characters within a part: @ as %40, / as %2F, ? as %3F, & as %26, % as %25 and a space as %20."
            )
        label = f"{PROGRAM} {uuid.uuid4().hex[:16]} {given.get('application_name', '')}".strip()
        return cls(_name(given), _DEFAULTS | given | {"application_name": label, "client_encoding": "UTF8"})


def _read(url: str) -> dict[str, str] | None:
    with contextlib.suppress(psycopg.Error, UnicodeError):
        if _UNAMBIGUOUS.fullmatch(url):
            given = {name: str(value) for name, value in conninfo_to_dict(url).items()}
            strayed = any("password=" in value.lower() for name, value in given.items() if name not in _SECRETS)
            if not strayed and re.fullmatch(r"[0-9,]*", given.get("port", "")):
                return given
    return None


def _name(given: dict[str, str]) -> str:
    hosts = [f"[{host}]" if ":" in host else host.replace("/", "%2F") for host in given.get("host", "").split(",")]
    ports = given.get("port", "").split(",") * len(hosts)
    servers = ",".join(f"{host}:{port}" if port else host for host, port in zip(hosts, ports, strict=False))
    user = f"{given['user'].replace('@', '%40')}@" if "user" in given else ""
    return f"postgresql://{user}{servers}/{given.get('dbname', '')}"
