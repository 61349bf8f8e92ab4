"""Rescind as a capability of a Pydantic AI agent."""

from rescind_schema.extras import require

require("pydantic-ai", "pydantic_ai")

from rescind.pydantic_ai._capability import Capability  # noqa: E402

__all__ = ["Capability"]
