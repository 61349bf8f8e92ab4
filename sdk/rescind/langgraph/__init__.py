"""Rescind as LangGraph's long-term memory, and around its checkpointer."""

from rescind_schema.extras import require

require("langgraph", "langgraph")

from rescind.langgraph._saver import Saver  # noqa: E402
from rescind.langgraph._store import Store  # noqa: E402

__all__ = ["Saver", "Store"]
