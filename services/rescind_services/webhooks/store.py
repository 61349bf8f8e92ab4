"""The webhooks of a ledger. They are kept in its registry, so all its gateways agree on them."""

import secrets
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256

import msgspec
from msgspec import Struct, json

from rescind_schema.api.webhooks import AddedWebhook, AddWebhook, Webhook
from rescind_schema.errors import Corrupt, Invalid, NotFound
from rescind_streams.ports import Site
from rescind_streams.queries.changes import TYPES

SECRET_PREFIX = "whsec_"
_SHELF = "webhooks"
#: Each has a task in some gateway, which reads the space's log.
_MOST_OF_A_SPACE = 16


class _Stored(Struct, omit_defaults=True):
    webhook: Webhook
    #: Only in format 2, which kept it here unencrypted.
    secret: str | None = None


class Webhooks:
    def __init__(self, site: Site) -> None:
        self._site, self._registry = site, site.registry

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
        self._store(webhook, secret)
        return AddedWebhook(secret=secret, webhook=webhook)

    def ids(self, space: str | None = None) -> list[str]:
        prefix = "" if space is None else _prefix(space)
        return [name for name in self._registry.names(_SHELF) if name.startswith(prefix)]

    def get(self, webhook_id: str) -> AddedWebhook | None:
        if (data := self._registry.get(_SHELF, webhook_id)) is None:
            return None
        try:
            stored = json.decode(data, type=_Stored)
        except (msgspec.DecodeError, UnicodeError):
            raise Corrupt(f"webhook {webhook_id} cannot be read; remove it") from None
        if stored.secret:
            self._store(stored.webhook, stored.secret)
        secret = self._site.secrets.get(webhook_id)
        return AddedWebhook(secret=secret.decode(), webhook=stored.webhook) if secret else None

    def of(self, space: str) -> list[Webhook]:
        found = (added.webhook for added in map(self.get, self.ids(space)) if added)
        return sorted((each for each in found if each.space == space), key=lambda w: w.created)

    def remove(self, space: str, webhook_id: str) -> None:
        if webhook_id not in self.ids(space):
            raise NotFound(
                "this space has no webhook with that id; `rescind webhook list` has them"
            )
        self._site.secrets.delete(webhook_id)
        self._registry.delete(_SHELF, webhook_id)

    def _store(self, webhook: Webhook, secret: str) -> None:
        self._site.secrets.put(webhook.id, secret.encode())
        self._registry.put(_SHELF, webhook.id, json.encode(_Stored(webhook)))


def _prefix(space: str) -> str:
    """An id starts with this, so that a space's webhooks are found without reading the rest."""
    return sha256(space.encode()).hexdigest()[:32]
