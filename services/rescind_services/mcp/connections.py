"""Which session a request belongs to. Two clients never share one.

The host decides where it can: by a header, a handshake or a stamp, or by owning the process. Since
revision 2026-07-28, MCP over HTTP has none of these by default. Such a client is handed a random
name for its conversation, which its model passes back.
"""

import re
import secrets
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

import rescind
from rescind_schema.stored.scope import ContextValue
from rescind_streams.rules.text.echoes import Text, echoes

SESSION_HEADER = "rescind-session"
_HANDSHAKE_HEADER = "mcp-session-id"
_HANDED = re.compile(r"[0-9a-f]{24}")
#: How many of the memories that were last served under handed names are kept in mind.
_LATEST = 500


@dataclass(frozen=True)
class Connections:
    agent: rescind.Agent
    owner: str | None = None
    context: Mapping[str, ContextValue] | None = None
    #: The session of every request that names none. Over stdio there always is one.
    chosen: str | None = None
    _process: str = field(default_factory=lambda: f"mcp/{secrets.token_hex(6)}")
    _served: deque[tuple[str, Text]] = field(default_factory=lambda: deque(maxlen=_LATEST))

    def session(
        self,
        headers: Mapping[str, str] | None,
        version: str | None,
        stamp: str | None,
        handed: str | None,
    ) -> tuple[rescind.Session, str | None]:
        """The session, and its name for the model if the host has given it none."""
        if name := self._named_by_host(headers, version, stamp):
            handed = None
        elif handed is None or _HANDED.fullmatch(handed):
            name = f"mcp/~{(handed := handed or secrets.token_hex(12))}"
        else:
            raise rescind.Invalid("pass `conversation` as an earlier result gave it, or not at all")
        return self.agent.session(name, owner=self.owner, context=self.context), handed

    def served(self, records: list[rescind.Record]) -> None:
        self._served.extend((each.id, Text(each.text, value=each.value)) for each in records)

    def copied_by(self, *content: object) -> list[str]:
        """What a model may have copied, if it has forgotten to pass its conversation back."""
        text = Text(*content)
        served = dict(self._served.copy())
        return [name for name, theirs in served.items() if echoes(text, theirs, lambda _: False)]

    def _named_by_host(
        self, headers: Mapping[str, str] | None, version: str | None, stamp: str | None
    ) -> str | None:
        if headers and (named := headers.get(SESSION_HEADER)):
            return f"mcp/{named}"
        if stamp:
            return f"mcp/for/{stamp.partition('.')[0]}"
        if headers and version in HANDSHAKE_PROTOCOL_VERSIONS and _HANDSHAKE_HEADER in headers:
            # Only part of it: whoever has the whole id can speak on that connection.
            return f"mcp/{headers[_HANDSHAKE_HEADER][:12]}"
        return self.chosen or (None if headers else self._process)
