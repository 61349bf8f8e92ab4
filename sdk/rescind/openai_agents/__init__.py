"""Rescind as the session of OpenAI's Agents SDK, with an agent's tools behind the gate."""

from rescind_schema.extras import require

require("openai-agents", "agents")

from rescind.openai_agents._session import Session  # noqa: E402

__all__ = ["Session"]
