"""Which session a request belongs to. The host decides that, and the model never does."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

import rescind
from rescind_schema.stored.scope import ContextValue

#: Since revision 2026-07-28, MCP over HTTP has no connections. A host names one with this header.
SESSION_HEADER = "rescind-session"
_HANDSHAKE_HEADER = "mcp-session-id"


@dataclass(frozen=True)
class Connections:
    agent: rescind.Agent
    owner: str | None = None
    context: Mapping[str, ContextValue] | None = None
    #: The session of stdio, and of every request that names no connection. Sharing one can only
    #: add edges, so a revocation then reaches too much and never too little.
    default: str = field(default_factory=lambda: f"mcp/{secrets.token_hex(6)}")

    def session(self, headers: Mapping[str, str] | None, version: str | None) -> rescind.Session:
        headers = headers or {}
        named = headers.get(SESSION_HEADER)
        if not named and version in HANDSHAKE_PROTOCOL_VERSIONS:
            # Only part of it: whoever has the whole id can speak on that connection.
            named = headers.get(_HANDSHAKE_HEADER, "")[:12]
        name = f"mcp/{named}" if named else self.default
        return self.agent.session(name, owner=self.owner, context=self.context)
