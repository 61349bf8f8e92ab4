"""Where a deployment lets webhooks go. An address is judged as text, before any connection.

A tenant may control a name under a wildcard, and point it anywhere. So a wildcard needs https:
a server that cannot prove that name is never sent a request.
"""

import re
from collections.abc import Iterable

import httpx

from rescind_schema.errors import Forbidden, Invalid

_PORTS = {"http": 80, "https": 443}
_HOST = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*|[0-9a-f:]+")


class Destinations:
    """Made from origins such as `https://hooks.example.com` and `https://*.example.com:8443`."""

    def __init__(self, origins: Iterable[str] = ()) -> None:
        self._allowed = set(map(_allowance, origins))

    def __bool__(self) -> bool:
        return bool(self._allowed)

    def check(self, text: str) -> httpx.URL:
        """The URL to post to, exactly as it was judged."""
        url = _parse(text)
        scheme, host, port = _origin(url)
        hosts = [host, *(f"*{host[dot.start() :]}" for dot in re.finditer(r"\.", host))]
        if not any((scheme, each, port) in self._allowed for each in hosts):
            raise Forbidden(
                f"this deployment sends no webhooks to {scheme}://{url.netloc.decode()}; its "
                "operator can allow that with `rescind serve --webhooks-to`"
            )
        return url


def _allowance(text: str) -> tuple[str, str, int]:
    start, wildcard, rest = text.partition("://*.")
    url = _parse(f"{start}://{rest}" if wildcard else text)
    scheme, host, port = _origin(url)
    if url.raw_path != b"/" or (wildcard and scheme != "https"):
        raise Invalid(f"{text!r} is not an origin; give no path, and a wildcard only with https")
    return scheme, f"*.{host}" if wildcard else host, port


def _parse(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    fit = url.scheme in _PORTS and _HOST.fullmatch(url.raw_host.decode(errors="replace"))
    if not fit or url.userinfo or url.fragment or not 0 < _origin(url)[2] <= 0xFFFF:
        raise Invalid("a webhook's address looks like https://HOST/PATH, with no user or fragment")
    return url


def _origin(url: httpx.URL) -> tuple[str, str, int]:
    return url.scheme, url.raw_host.decode(), _PORTS[url.scheme] if url.port is None else url.port
