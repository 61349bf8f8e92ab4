"""A request and its reply in each provider's protocol. Nothing here does I/O."""

from rescind_services.replay.protocols.anthropic import ANTHROPIC
from rescind_services.replay.protocols.chat import CHAT
from rescind_services.replay.protocols.protocol import Protocol
from rescind_services.replay.protocols.responses import RESPONSES

__all__ = ["ANTHROPIC", "CHAT", "RESPONSES", "Protocol"]
