"""The webhooks of a ledger. They are kept in its registry, so all its gateways agree on them."""

import secrets
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256

import msgspec
from msgspec import json

from rescind_schema.api.webhooks import AddedWebhook, AddWebhook, Webhook
from rescind_schema.errors import Corrupt, Invalid, NotFound
from rescind_streams.ports import Registry
from rescind_streams.queries.changes import TYPES

SECRET_PREFIX = "whsec_"
_SHELF = "webhooks"
#: Each has a task in some gateway, which reads the space's log.
_MOST_OF_A_SPACE = 16


class Webhooks:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def add(self, space: str, wanted: AddWebhook, end: int) -> AddedWebhook:
        """`end` is the number of the space's last entry."""
        if unknown := set(wanted.types or ()) - set(TYPES):
            raise Invalid(f"no change has the type {min(unknown)!r}; use {', '.join(TYPES)}")
        if (wanted.after or 0) > end:
            raise Invalid(f"the log ends at entry {end}; a webhook cannot begin past it")
        if len(self.ids(space)) >= _MOST_OF_A_SPACE:
            raise Invalid(f"a space may have {_MOST_OF_A_SPACE} webhooks; remove one first")
        webhook = Webhook(
            id=_prefix(space) + secrets.token_hex(8),
            space=space,
            url=wanted.url,
            types=wanted.types,
            after=end if wanted.after is None else wanted.after,
            created=datetime.now(UTC),
        )
        secret = SECRET_PREFIX + b64encode(secrets.token_bytes(32)).decode()
        added = AddedWebhook(secret=secret, webhook=webhook)
        self._registry.put(_SHELF, webhook.id, json.encode(added))
        return added

    def ids(self, space: str | None = None) -> list[str]:
        prefix = "" if space is None else _prefix(space)
        return [name for name in self._registry.names(_SHELF) if name.startswith(prefix)]

    def get(self, webhook_id: str) -> AddedWebhook | None:
        data = self._registry.get(_SHELF, webhook_id)
        try:
            return None if data is None else json.decode(data, type=AddedWebhook)
        except (msgspec.DecodeError, UnicodeError):
            raise Corrupt(f"webhook {webhook_id} cannot be read; remove it") from None

    def of(self, space: str) -> list[Webhook]:
        found = (added.webhook for added in map(self.get, self.ids(space)) if added)
        return sorted((each for each in found if each.space == space), key=lambda w: w.created)

    def remove(self, space: str, webhook_id: str) -> None:
        if webhook_id not in self.ids(space):
            raise NotFound(
                "this space has no webhook with that id; `rescind webhook list` has them"
            )
        self._registry.delete(_SHELF, webhook_id)


def _prefix(space: str) -> str:
    """An id starts with this, so that a space's webhooks are found without reading the rest."""
    return sha256(space.encode()).hexdigest()[:32]
