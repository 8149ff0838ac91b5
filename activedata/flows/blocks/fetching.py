"""One GET, bounded in size and in time."""

from __future__ import annotations

import http.client
import threading
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import Future

_BLOCK = 2**16
_URL_SIGNS = "%/?#:@!$&'()*+,;=[]"
_HANDLERS = (
    urllib.request.ProxyHandler,
    urllib.request.UnknownHandler,
    urllib.request.HTTPHandler,
    urllib.request.HTTPSHandler,
    urllib.request.HTTPDefaultErrorHandler,
    urllib.request.HTTPRedirectHandler,
    urllib.request.HTTPErrorProcessor,
)
"""None for files or FTP, so no redirect leads there."""


def fetch(url: str, encoding: str | None, timeout: float, max_bytes: int) -> str:
    """Decoded as given, else as the server says, else as UTF-8. Errors name only the host: a URL may be secret."""
    parts = urllib.parse.urlsplit(url)
    if "@" in parts.netloc:
        raise ValueError("The URL cannot hold a user's name or password.")
    answer: Future[str] = Future()

    def get() -> None:
        try:
            answer.set_result(_get(urllib.parse.quote(url, _URL_SIGNS), encoding, timeout, max_bytes, late))
        except Exception as error:  # noqa: BLE001 - it is raised in the caller
            answer.set_exception(error)

    # A socket's timeout starts again with each byte, so the whole call is timed from outside.
    late = threading.Event()
    threading.Thread(target=get, name="activedata read_http", daemon=True).start()
    try:
        return answer.result(timeout)
    except TimeoutError:
        late.set()
        trouble = f"took more than {timeout:g} s, which is the timeout"
    except urllib.error.HTTPError as reply:
        reply.close()
        trouble = f"answered {reply.code}"
    except (UnicodeDecodeError, LookupError) as error:
        trouble = f"sent what is not {getattr(error, 'encoding', 'known')} text. Give the encoding"
    except OverflowError:
        trouble = f"sent more than {max_bytes:,} bytes, which is max_bytes"
    except (OSError, ValueError, http.client.HTTPException) as error:
        trouble = f"could not be read: {getattr(error, 'reason', error)}"
    raise OSError(f"{parts.netloc} {trouble}.")


def _get(url: str, encoding: str | None, timeout: float, max_bytes: int, late: threading.Event) -> str:
    opener, data = urllib.request.OpenerDirector(), bytearray()
    for handler in _HANDLERS:
        opener.add_handler(handler())
    with opener.open(url, timeout=timeout + 1) as reply:
        while not late.is_set() and (more := reply.read1(_BLOCK)):
            data += more
            if len(data) > max_bytes:
                raise OverflowError
        if reply.length:
            raise OSError(f"the answer ended {reply.length:,} bytes early")
        return data.decode(encoding or reply.headers.get_content_charset("utf-8")).removeprefix("\ufeff")
