"""Keeping web pages away from a gateway that needs no token.

Any page that its user opens can send requests to loopback, and by pointing its own name at
127.0.0.1 it can read the answers too. A token stops both, since a browser never adds one unasked.
"""

import re

from starlette.datastructures import Headers

from rescind_schema.errors import Forbidden
from rescind_schema.hosts import is_loopback

_HOST = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>[a-z0-9.]+))(?::[0-9]+)?")


def check_local(headers: Headers) -> None:
    host = headers.get("host", "").lower()
    match = _HOST.fullmatch(host)
    if not match or not is_loopback(match["six"] or match["name"]):
        raise Forbidden("without a token, the gateway answers only to 'localhost' or its address")
    own = (None, f"http://{host}", f"https://{host}")
    site = headers.get("sec-fetch-site", "none")
    if headers.get("origin") not in own or site not in ("same-origin", "none"):
        raise Forbidden("without a token, the gateway does not answer pages of another origin")
