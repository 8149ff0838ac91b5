"""Which tokens are late. A store that nobody writes to has logged no notice, so the clock is asked as well."""

from __future__ import annotations

from datetime import timedelta

from activedata import Client, Token


class Deadlines:
    """The models' deadlines, as they stand at one moment on the service's clock."""

    def __init__(self, ad: Client) -> None:
        self.now = ad.status().now
        self._limits = {(name, place): limit for name, model in ad.models().items() for place, limit in model.deadlines}

    def limit(self, token: Token) -> int | None:
        """Microseconds for which the token may stay on its place."""
        return self._limits.get((token.model, token.place))

    def stay(self, token: Token) -> timedelta:
        return self.now - (token.since or self.now)

    def passed(self, token: Token) -> bool:
        limit = self.limit(token)
        return token.overdue or (limit is not None and self.stay(token) > timedelta(microseconds=limit))
