"""Webhooks, as a gateway and its clients speak of them."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta

from rescind_schema.api.changes import Change
from rescind_schema.api.records import Reply
from rescind_schema.api.requests import Input
from rescind_schema.fields import Count, Name


class AddWebhook(Input, frozen=True, kw_only=True):
    """Have a space's changes sent to an address that the gateway allows.

    Attributes:
        url: Where each change is posted.
        types: The types of change to send. By default, all but `committed`.
        after: Send what follows this entry of the log. By default, only what is new.
    """

    url: Annotated[str, Meta(max_length=2048)]
    types: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=64)] | None = None
    after: Count | None = None


class Webhook(Reply, frozen=True, kw_only=True):
    """A standing order to send a space's changes.

    Attributes:
        id: Names it, to remove it.
        space: Whose changes are sent.
        url: Where each is posted.
        types: The types that are sent. None is all but `committed`.
        after: The entry after which it began.
        created: When it was added.
    """

    id: str
    space: str
    url: str
    types: tuple[str, ...] | None
    after: int
    created: datetime


class AddedWebhook(Reply, frozen=True, kw_only=True):
    """A new webhook.

    Attributes:
        secret: What the receiver checks signatures with. It is shown this once.
        webhook: The webhook.
    """

    secret: str
    webhook: Webhook


class Notification(Reply, frozen=True, kw_only=True):
    """The body of one delivery, as Standard Webhooks lays it out.

    Attributes:
        type: The change's type.
        timestamp: The change's time.
        data: The change.
    """

    type: str
    timestamp: datetime
    data: Change
