"""The SDK with `await`. Tools and models may be coroutine functions."""

from rescind.aio.handles import Agent, Session, Space, Transaction
from rescind.aio.ledger import Ledger, open

__all__ = ["Agent", "Ledger", "Session", "Space", "Transaction", "open"]
