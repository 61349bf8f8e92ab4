"""Rescind as the middleware of a LangChain agent."""

from rescind_schema.extras import require

require("langchain", "langchain", "langgraph")

from rescind.langchain._middleware import Middleware  # noqa: E402

__all__ = ["Middleware"]
