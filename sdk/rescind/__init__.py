"""Shared memory for teams of LLM agents in which anything can be taken back."""

from importlib import import_module
from typing import TYPE_CHECKING

from rescind._adapters.memory import Memory
from rescind._client.calls import received
from rescind._client.channel import Ref
from rescind._handles.acting import Attempt, Tool
from rescind._handles.agent import Agent, Session
from rescind._handles.judging import Entails
from rescind._handles.ledger import Ledger, open
from rescind._handles.reading import Filters, RecallOptions, SearchOptions, Viewpoint
from rescind._handles.rebuilding import Certificate, Rebuilding
from rescind._handles.space import Space, Thresholds
from rescind._handles.subscription import Subscription
from rescind._handles.writing import Details, Transaction
from rescind._memorizing import Memorized
from rescind.models import Model
from rescind_schema.api.accounts import Explanation, Ground, Holdings, Note
from rescind_schema.api.changes import Change, Deletion
from rescind_schema.api.commands import Document, Imported, Seal
from rescind_schema.api.documents import DocumentInfo, DocumentVersion, Reliance, Synced
from rescind_schema.api.findings import Audit, Check, Violation
from rescind_schema.api.queries import Includes, OpenedSeals
from rescind_schema.api.records import (
    Edge,
    Event,
    Grant,
    Healing,
    Objection,
    Pending,
    Reach,
    Rebuilt,
    Receipt,
    Record,
    Repair,
    Revocation,
    SessionInfo,
)
from rescind_schema.api.setups import PlacedSetup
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
from rescind_schema.messages import Message
from rescind_schema.stored.scope import Scope
from rescind_schema.stored.vocabulary import (
    Approval,
    Cause,
    Clear,
    Effect,
    Hold,
    Isolation,
    Kind,
    Outcome,
    Reason,
    Risk,
    State,
)

__all__ = [
    "ActionFailed",
    "Agent",
    "Approval",
    "Attempt",
    "Audit",
    "Blocked",
    "Cause",
    "Certificate",
    "Change",
    "Check",
    "Clear",
    "Corrupt",
    "Deletion",
    "Details",
    "Document",
    "DocumentInfo",
    "DocumentVersion",
    "Edge",
    "Effect",
    "Entails",
    "Error",
    "Event",
    "Explanation",
    "Filters",
    "Forbidden",
    "Grant",
    "Ground",
    "Healing",
    "Hold",
    "Holdings",
    "Imported",
    "InDoubt",
    "Includes",
    "Invalid",
    "Isolation",
    "Kind",
    "Ledger",
    "Memorized",
    "Memory",
    "Message",
    "Model",
    "NotFound",
    "Note",
    "Objection",
    "OpenedSeals",
    "Outcome",
    "Pending",
    "PlacedSetup",
    "Reach",
    "Reason",
    "Rebuilding",
    "Rebuilt",
    "RecallOptions",
    "Receipt",
    "Record",
    "Ref",
    "Rejected",
    "Reliance",
    "Repair",
    "Revocation",
    "Risk",
    "Scope",
    "Seal",
    "SearchOptions",
    "Session",
    "SessionInfo",
    "SessionTainted",
    "Space",
    "State",
    "Subscription",
    "Synced",
    "Thresholds",
    "Tool",
    "Transaction",
    "Unavailable",
    "Viewpoint",
    "Violation",
    "open",
    "received",
]

if TYPE_CHECKING:
    from rescind import aio as aio
else:

    def __getattr__(name):
        # Each of these takes longer to import than all the rest, or needs an extra.
        if name in ("aio", "guard", "langchain", "langgraph", "openai_agents", "pydantic_ai"):
            return import_module(f"rescind.{name}")
        raise AttributeError(f"module 'rescind' has no attribute {name!r}")
