"""Shared memory for teams of LLM agents in which anything can be taken back."""

from importlib import import_module
from typing import TYPE_CHECKING

from rescind.agent import Agent, Session
from rescind.ledger import Ledger, open
from rescind.space import Space
from rescind.writing import Transaction
from rescind_schema.errors import (
    ActionFailed,
    Blocked,
    Corrupt,
    Error,
    Forbidden,
    InDoubt,
    Invalid,
    NotFound,
    Rejected,
    SessionTainted,
    Unavailable,
)
from rescind_schema.records import Healing, Record, Repair
from rescind_schema.scope import Scope
from rescind_schema.words import Kind, Reason, State

__all__ = [
    "ActionFailed",
    "Agent",
    "Blocked",
    "Corrupt",
    "Error",
    "Forbidden",
    "Healing",
    "InDoubt",
    "Invalid",
    "Kind",
    "Ledger",
    "NotFound",
    "Reason",
    "Record",
    "Rejected",
    "Repair",
    "Scope",
    "Session",
    "SessionTainted",
    "Space",
    "State",
    "Transaction",
    "Unavailable",
    "open",
]

if TYPE_CHECKING:
    from rescind import aio as aio
else:

    def __getattr__(name):
        # Each of these takes longer to import than all the rest, or needs an extra.
        if name in ("aio", "guard", "langchain", "langgraph", "openai_agents", "pydantic_ai"):
            return import_module(f"rescind.{name}")
        raise AttributeError(f"module 'rescind' has no attribute {name!r}")
