"""Reaching Globus: the settings in `[globus]`, the credentials, and the SDK with its errors."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs
import msgspec

from activedata import Config, Forbidden, InvalidInput, Unavailable
from activedata.errors import how_to_install, quote
from activedata.net.notation import check_table
from activedata.net.text import check_text
from activedata.net.times import seconds

if TYPE_CHECKING:
    from globus_sdk import TransferClient

_SECRETS = ("secret", "refresh_token", "token")


@attrs.frozen
class Settings:
    """`[globus]`, with its secrets fetched from the environment or from their files."""

    client_id: str | None = None
    secrets: Mapping[str, str] = attrs.field(factory=dict, repr=False, hash=False)
    interval: float = 60.0

    @classmethod
    def from_config(cls, config: Config) -> Settings:
        """Raises `InvalidInput`, which never quotes a secret. It does so too if globus-sdk is not installed."""
        load_sdk()
        with config.blame():
            table = check_table(config.tables.get("globus", {}), None, "[globus]")
            if inline := next((name for name in (*_SECRETS, "client_secret") if name in table), None):
                name = inline.removeprefix("client_")
                raise InvalidInput(f"[globus] holds no secrets. Use {name}_file, or set {_variable(name)}.")
            check_table(table, ("client_id", "interval", *(f"{name}_file" for name in _SECRETS)), "[globus]")
            secrets = {name: value for name in _SECRETS if (value := _secret(name, table, config.folder))}
            client_id = check_text(table["client_id"], "[globus] client_id") if "client_id" in table else None
            if not secrets:
                raise InvalidInput(
                    "Globus needs credentials. Give [globus] a client_id, and a secret_file or a refresh_token_file; "
                    f"or set {_variable('token')}."
                )
            if "token" in secrets and len(secrets) > 1:
                raise InvalidInput("[globus] has an access token and other credentials too. Keep one of them.")
            if "token" not in secrets and client_id is None:
                raise InvalidInput("[globus] needs the client_id that its secret or refresh token belongs to.")
            if (interval := seconds(table.get("interval", 60), "[globus] interval")) < 1:
                raise InvalidInput("[globus] interval must be a second or more.")
            return cls(client_id, secrets, interval)

    def client(self) -> TransferClient:
        """It asks Globus for a token, unless it was given one."""
        sdk, secrets = load_sdk(), self.secrets
        if "token" in secrets:
            authorizer = sdk.AccessTokenAuthorizer(secrets["token"])
        else:
            if "secret" in secrets:
                login = sdk.ConfidentialAppAuthClient(self.client_id, secrets["secret"])
            else:
                login = sdk.NativeAppAuthClient(self.client_id)
            if "refresh_token" in secrets:
                authorizer = sdk.RefreshTokenAuthorizer(secrets["refresh_token"], login)
            else:
                authorizer = sdk.ClientCredentialsAuthorizer(login, sdk.TransferClient.scopes.all)
        client: TransferClient = sdk.TransferClient(authorizer=authorizer, app_name="activedata")
        return client


def _variable(name: str) -> str:
    return f"ACTIVEDATA_GLOBUS_{name.upper()}"


def _secret(name: str, table: Mapping[str, Any], folder: Path) -> str | None:
    where, value = _variable(name), os.environ.get(_variable(name))
    if not value:
        if (key := f"{name}_file") not in table:
            return None
        where = f"[globus] {key}"
        if not isinstance(table[key], str) or not table[key].isprintable():
            raise InvalidInput(f"{where} must be a path.")
        try:
            with (folder / os.path.expanduser(table[key])).open(encoding="utf-8-sig", errors="replace") as file:
                value = file.read(2**16)
        except OSError as error:  # the path is not shown, in case the secret itself was put there
            raise InvalidInput(f"{where} cannot be read: {error.strerror}.") from None
    value = value.strip()
    if not (value and value.isascii() and value.isprintable()) or " " in value:
        raise InvalidInput(f"{where} must hold the {name.replace('_', ' ')} alone, on one line.")
    return value


def load_sdk() -> Any:
    try:
        import globus_sdk
    except ImportError:
        raise InvalidInput(f"Polling Globus needs globus-sdk. {how_to_install('globus')}") from None
    return globus_sdk


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """The SDK's errors as ours. Their own text is not used, since it describes the request."""
    sdk = load_sdk()
    try:
        yield
    except sdk.GlobusAPIError as error:
        said = f"{error.http_status} {quote(error.code or error.http_reason)}"
        if error.http_status in (401, 403) or (isinstance(error, sdk.AuthAPIError) and error.http_status == 400):
            raise Forbidden(f"Globus refused the credentials ({said}). They may be wrong, or have expired.") from None
        raise Unavailable(f"Globus answered {said}: {quote(error.message or '')}.") from None
    except sdk.NetworkError as error:
        raise Unavailable(f"Globus cannot be reached ({type(error.underlying_exception).__name__}).") from None
    except msgspec.ValidationError as error:
        raise Unavailable(f"Globus gave an answer that is not understood: {error}.") from None
