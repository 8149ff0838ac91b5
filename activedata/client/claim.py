"""A fenced lease on an item."""

from __future__ import annotations

import uuid
from typing import Self

from activedata.client.session import Session
from activedata.errors import InvalidInput
from activedata.net.times import Duration, microseconds


class Claim:
    """Until it is released, the claiming thread's commands on the item are `Stale` once the claim has run out.

    So a worker that stalls cannot overwrite what its successor did. `fence` is higher than that of every earlier
    claim: pass it to outside systems that can check one. Commands from anyone else are not held back.
    """

    def __init__(self, session: Session, model: str, id: str, ttl: Duration) -> None:
        self.model, self.id = model, id
        self._session = session
        self._ttl = _checked(ttl)
        self._token = uuid.uuid4().hex
        self.fence = session.service.claim(model, id, session.name, self._token, self._ttl)
        self._held = session.fences.held
        self._held[model, id] = self.fence

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def renew(self, ttl: Duration | None = None) -> None:
        """Extends it from now. Raises `Stale` if it has run out."""
        self._session.service.renew(self.model, self.id, self._token, self._ttl if ttl is None else _checked(ttl))

    def release(self) -> None:
        if self._held.get((self.model, self.id)) == self.fence:
            del self._held[self.model, self.id]
        self._session.service.release(self.model, self.id, self._token)


def _checked(ttl: Duration) -> int:
    if not (length := microseconds(ttl, "ttl")):
        raise InvalidInput("ttl must be longer than zero.")
    return length
