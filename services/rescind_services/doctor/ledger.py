"""A folder, a gateway, and what any ledger has: tokens and imports."""

import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import mktime_tz, parsedate_tz
from itertools import islice
from pathlib import Path

import httpx

from rescind._client.connections import NO_ANSWER, header, succeeded
from rescind._client.remote import Remote
from rescind_schema import limits
from rescind_schema.errors import Error
from rescind_schema.hosts import is_loopback
from rescind_schema.stored import codec
from rescind_schema.values import instant
from rescind_services.doctor.findings import Finding, of_clock
from rescind_services.gateway.tokens import Tokens
from rescind_streams.engine import fence
from rescind_streams.engine.clock import SKEW, gap_around, wall_clock
from rescind_streams.engine.fence import open_space
from rescind_streams.ports import Site

#: Room for a few of the largest entries, each of which is in a file and in its write-ahead log.
_FREE_BYTES = 16 * limits.ENTRY_BYTES
#: How far back in each log to look for an entry from a fast clock.
_RECENT_ENTRIES = 200
_NOTICE = timedelta(days=7)


def of_folder(path: Path) -> Iterator[Finding]:
    if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        advice = f"other users can enter it, and it holds the keys; run `chmod 700 {path}`"
        yield Finding("warn", "folder", advice)
    else:
        yield Finding("ok", "folder", "only its owner can enter it")
    free = shutil.disk_usage(path).free
    said = f"{free // limits.MIB:,} MiB are free"
    if free < _FREE_BYTES:
        yield Finding("warn", "disk", f"{said}; make room, since even an erasure has to write")
    else:
        yield Finding("ok", "disk", said)


def of_site(site: Site, *, needs_tokens: bool) -> Iterator[Finding]:
    site.check()
    yield Finding("ok", "storage", f"answers, and has {len(site.spaces()):,} space(s)")
    for space in site.registry.names(fence.SHELF):
        with closing(site.storage(space)) as storage:
            if fence.stands(storage.log, site.registry, space):
                advice = f"'{space}' is half imported; unless that is running, run it again"
                yield Finding("fail", "imports", advice)
    for space in fence.whole_spaces(site):
        yield from _of_space(site, space)
    tokens = Tokens(site.registry)
    if needs_tokens or tokens.exist():
        yield from _of_tokens(tokens)


def _of_space(site: Site, space: str) -> Iterator[Finding]:
    """Names the first of the latest entries that are dated after the present."""
    with open_space(site, space) as engine:
        log, head = engine.storage.log, engine.read(lambda tables: tables.store.head)
        late = wall_clock() + SKEW
        start = max(head.seq - _RECENT_ENTRIES, 0)
        if head.time > late:
            start = gap_around(log, head, late).seq - 1
        recent = map(codec.decode_entry, islice(log.read(start), head.seq - start))
        if entry := next((entry for entry in recent if entry.time > late), None):
            advice = (
                f"entry {entry.seq} of '{space}' is dated {instant(entry.time):%Y-%m-%d %H:%M} "
                "UTC; its writer's clock was fast, or this one is slow; run NTP on both"
            )
            yield Finding("warn", "entries", advice)


def _of_tokens(tokens: Tokens) -> Iterator[Finding]:
    now = datetime.now(UTC)
    valid = [t for t in tokens.all() if not t.withdrawn and t.expires > now]
    if valid:
        yield Finding("ok", "tokens", f"{len(valid):,} valid")
    else:
        yield Finding("warn", "tokens", "none is valid; issue one with `rescind token create`")
    for token in (token for token in valid if token.expires < now + _NOTICE):
        advice = f"{token.id} expires on {token.expires:%Y-%m-%d}; issue its successor"
        yield Finding("warn", "tokens", advice)


def of_gateway(remote: Remote) -> Iterator[Finding]:
    url = httpx.URL(remote.url)
    if url.scheme == "http" and not is_loopback(url.host):
        advice = "tokens and content cross the network in the clear; put TLS in front of it"
        yield Finding("warn", "gateway", advice)
    before = time.time()
    try:
        response = remote.connections.send("GET", "/readyz", {})
    except NO_ANSWER as error:
        raise remote.unreachable(error) from None
    if not succeeded(response):
        raise remote.error_in(response)
    yield Finding("ok", "gateway", "is ready")
    if date := parsedate_tz(header(response, "Date")):
        # The header is cut to the second, and made up to a second before it is sent.
        yield of_clock("the gateway's", mktime_tz(date), before - 2, time.time())
    try:
        yield Finding("ok", "access", f"{len(remote.spaces()):,} space(s) are in reach")
    except Error as error:
        yield Finding("fail", "access", f"{error} (the token is read from RESCIND_TOKEN)")
