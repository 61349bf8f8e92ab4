"""Rescind as LangGraph's long-term memory."""

from rescind_schema.extras import require

require("langgraph", "langgraph")

from rescind.langgraph.store import Store  # noqa: E402

__all__ = ["Store"]
