"""The SDK with `await`. It has the same handles and arguments, and returns the same types.

Tools and models may be coroutine functions, and plain ones are run in a thread. Cancelling a task
while its tool runs leaves the action in doubt, as a crash would.
"""

from rescind.aio._handles import Agent, Attempt, Rebuilding, Session, Space, Transaction
from rescind.aio._ledger import Ledger, Subscription, open

__all__ = [
    "Agent",
    "Attempt",
    "Ledger",
    "Rebuilding",
    "Session",
    "Space",
    "Subscription",
    "Transaction",
    "open",
]
