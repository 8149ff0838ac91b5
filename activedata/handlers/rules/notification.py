"""The action `notify`: plain text to mail and chat, through apprise."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

import attrs

from activedata import InvalidInput
from activedata.errors import how_to_install, quote
from activedata.handlers.rules.failure import ActionFailed, at, duration
from activedata.handlers.rules.secrets import Secrets
from activedata.handlers.rules.template import Template, Values, one_line
from activedata.net.notation import check_table
from activedata.net.text import check_count

TIMEOUT = 30.0
"""Seconds for one service to take one message."""

_KEYS = ("url", "to", "subject", "body", "burst", "digest")
# No name, list, quoting, or routing by % and !: nothing but one mailbox.
_ADDRESS = re.compile(r"(?=.{3,254}$)[A-Za-z0-9_][A-Za-z0-9_.+'-]*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")
_MAIL = "NotifyEmail"
_VERBATIM = (_MAIL, "NotifyJSON", "NotifyXML", "NotifyForm")
_ALWAYS_MARKDOWN = ("NotifyDiscord", "NotifyGuilded", "NotifyMattermost", "NotifyZulip")
"""These render what apprise hands them as plain text."""
_CALLS_OUT = re.compile(r"@(?=\w)|<(?=\S)|\](?=\()")
_MARKDOWN = re.compile(r"[\\`*_~|\[\]#>]")
_INVISIBLE = "\u200b"


@attrs.frozen
class Message:
    subject: str
    body: str
    recipient: str = ""
    """A mail address, in place of those in the URLs."""


@attrs.frozen
class Notification:
    urls: tuple[str, ...] = attrs.field(repr=False)
    to: Template | None
    subject: Template
    body: Template | None
    burst: int
    period: float
    _secrets: Secrets = attrs.field(repr=False)

    @classmethod
    def parse(cls, value: object) -> Notification:
        """No complaint quotes a URL."""
        table = check_table(value if isinstance(value, dict) else {"url": value}, _KEYS, "It")
        written = [table["url"]] if isinstance(table.get("url"), str) else table.get("url")
        if not isinstance(written, list) or not written or not all(isinstance(url, str) for url in written):
            raise InvalidInput('It needs a URL or a list of them, as in notify.url = "mailtos://...".')
        secrets, urls, kinds = Secrets(), [], set()
        for number, url in enumerate(written, 1):
            with at("url" if len(written) == 1 else f"url {number}"):
                if (template := Template.parse(url)).slots:
                    raise InvalidInput('It cannot hold a placeholder. For a recipient, write to = "{facts.owner}".')
                urls.append(secrets.expand_url(str(template)))
                if (service := _service(urls[-1], "someone@example.org" if "to" in table else "")) is None:
                    raise InvalidInput("Apprise does not accept it. `apprise --dry-run -vv -b test URL` says why.")
                kinds.add(type(service).__name__)
        templates = {}
        for key in {"to", "subject", "body"} & table.keys():
            with at(key):
                templates[key] = Template.parse(table[key])
                if not table[key].strip():
                    raise InvalidInput("It is empty.")
        to = templates.get("to")
        if to is not None and _MAIL not in kinds:
            raise InvalidInput("to is a mail address, so it needs a mailto:// or mailtos:// URL.")
        if to is not None and not to.slots and not _ADDRESS.fullmatch(str(to)):
            raise InvalidInput(f"to must be one mail address, not {quote(str(to))}. Several go in the URL's to=.")
        return cls(
            tuple(urls),
            to,
            templates.get("subject") or Template.parse("{rule}: {transition} {id}"),
            templates.get("body"),
            check_count(table.get("burst", 5), "burst", least=0),
            duration(table.get("digest", "15m"), "digest"),
            secrets,
        )

    def compose(self, values: Values) -> Message:
        recipient = self.to.fill(values.exact) if self.to else ""
        if self.to:
            _check_address(recipient)
        body = self.body.fill(values.shown) if self.body else _describe(values)
        return Message(one_line(self.subject.fill(values.shown), 200), body, recipient)

    def send(self, message: Message, once: Callable[[str, Callable[[], None]], object]) -> None:
        """To every URL, though some fail. `once` passes over those that took this message on an earlier try."""
        troubles = []
        for number, url in enumerate(self.urls):
            try:
                once(f"notify {number}", functools.partial(self._send, url, message))
            except ActionFailed as error:
                troubles.append(str(error))
        if troubles:
            raise ActionFailed(" ".join(troubles))

    def _send(self, url: str, message: Message) -> None:
        import apprise

        recipient = _check_address(message.recipient) if self.to and message.recipient else ""
        if (service := _service(url, recipient)) is None:
            raise ActionFailed(f"Apprise does not accept the recipient {quote(recipient)}.")
        subject, body = _as_text(service, message.subject), _as_text(service, message.body)
        sender = apprise.Apprise(service)
        with sender.notify(body.strip() or subject or "-", subject, body_format="text", timeout=TIMEOUT) as result:
            if not result:
                said = " ".join(entry.message for entry in result.logs()) or result.status.name.lower()
                cause = one_line(self._secrets.hide(said), 400)
                raise ActionFailed(f"{service.service_name} did not take the message: {cause}")


def _service(url: str, recipient: str) -> Any:
    """The recipient is set after the URL has been parsed, so it can change nothing else."""
    try:
        import apprise
    except ImportError:
        raise InvalidInput(f"Notifying needs apprise. {how_to_install('notify')}") from None
    if recipient and url.lower().startswith(("mailto://", "mailtos://")):
        from apprise.plugins.email import NotifyEmail

        settings = NotifyEmail.parse_url(url)  # type: ignore[no-untyped-call]
        return apprise.Apprise.instantiate(settings | {"targets": [recipient]}) if settings else None
    return apprise.Apprise.instantiate(url)


def _as_text(service: Any, text: str) -> str:
    """Apprise escapes the markup that it knows of. It leaves mentions, such as @channel, and some links."""
    kind = type(service).__name__
    if kind in _VERBATIM:
        return text
    text = _CALLS_OUT.sub(rf"\g<0>{_INVISIBLE}", text)
    unescaped = kind in _ALWAYS_MARKDOWN and service.resolve_format("text") == "text"
    return _MARKDOWN.sub(r"\\\g<0>", text) if unescaped else text


def _check_address(recipient: str) -> str:
    if not _ADDRESS.fullmatch(recipient):
        raise ActionFailed(f"The recipient {quote(recipient)} is not one plain mail address, so nothing was sent.")
    return recipient


def _describe(values: Values) -> str:
    event, show = values.event, values.shown
    lines = [
        f"{event.transition} {show('id')}",
        show("note"),
        show("facts.message") if event.model == "alarm" else "",
        f"Tags: {show('tags')}" if event.tags else "",
        f"Event {event.seq}, at {show('at')}, by {one_line(event.publisher)}.",
    ]
    return "\n".join(filter(None, lines))
