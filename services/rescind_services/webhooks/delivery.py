"""Sending each webhook its changes: signed, in order, and at least once.

A webhook is a group of subscribers whose members are the gateways. The one that holds the claim
sends, and moves the group's bookmark after each answer, so any other can carry on from there.
"""

import asyncio
import hmac
import logging
import secrets
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from functools import partial
from typing import TypeVar

import httpx
from msgspec import json

from rescind_schema.api import queries
from rescind_schema.api.changes import Change
from rescind_schema.api.requests import Request
from rescind_schema.api.webhooks import AddedWebhook, Notification
from rescind_schema.backoff import pauses
from rescind_schema.errors import Error
from rescind_services.gateway.gateway import Gateway
from rescind_services.webhooks.store import SECRET_PREFIX
from rescind_streams.queries import following

T = TypeVar("T")

#: How late a change, or a webhook that was added or removed, is noticed.
LOOK_SECONDS = 1.0
#: The wait after a failure doubles from the first of these to the second. Nothing is given up.
RETRY_SECONDS = (1.0, 300.0)
#: A claim is renewed after a third of its length, so this much is left for one delivery.
_ANSWER_SECONDS = queries.CLAIM_SECONDS * 2 / 3
#: Past every message of an entry.
_WHOLE_ENTRY = 2**20

_log = logging.getLogger(__name__)


async def deliver(gateway: Gateway) -> None:
    """Keep a task for each webhook of the ledger, until cancelled."""
    tasks: dict[str, asyncio.Task[None]] = {}
    # No redirect is followed and no proxy used, since either would leave the allowed addresses.
    client = httpx.AsyncClient(
        verify=httpx.create_ssl_context(),
        trust_env=False,
        timeout=None,
        limits=httpx.Limits(max_connections=None),
    )
    async with client, asyncio.TaskGroup() as group:
        while True:
            with suppress(Error):  # The gateway is full, or its storage is down.
                wanted = set(await gateway.run(gateway.webhooks.ids))
                for name in tasks.keys() - wanted:
                    tasks.pop(name).cancel()
                for name in wanted - tasks.keys():
                    tasks[name] = group.create_task(_serve(gateway, client, name))
            await asyncio.sleep(LOOK_SECONDS)


def signed(secret: str, message_id: str, body: bytes) -> dict[str, str]:
    """The headers of Standard Webhooks for one attempt."""
    key, now = b64decode(secret.removeprefix(SECRET_PREFIX)), str(int(time.time()))
    signature = hmac.digest(key, f"{message_id}.{now}.".encode() + body, "sha256")
    return {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": now,
        "webhook-signature": f"v1,{b64encode(signature).decode()}",
    }


async def _serve(gateway: Gateway, client: httpx.AsyncClient, name: str) -> None:
    member = secrets.token_hex(8)
    while True:
        try:
            if added := await gateway.run(partial(gateway.webhooks.get, name)):
                await _Sender(gateway, client, added, member).run()
        except Exception as error:  # noqa: BLE001 - one webhook must not stop the others
            _log.warning("webhook %s waits: %s", name, error, exc_info=not isinstance(error, Error))
        await asyncio.sleep(queries.CLAIM_SECONDS / 3)


class _Sender:
    def __init__(
        self, gateway: Gateway, client: httpx.AsyncClient, added: AddedWebhook, member: str
    ) -> None:
        self._gateway, self._client = gateway, client
        self._webhook, self._secret = added.webhook, added.secret
        self._group, self._member = f"webhook/{added.webhook.id}", member
        self._renew_at = 0.0

    async def run(self) -> None:
        """Returns when another gateway has the claim, or the space was deleted."""
        webhook = self._webhook
        # A gateway that may not send there leaves the claim to one that may.
        url = self._gateway.destinations.check(webhook.url)
        if not await self._holds_claim():
            return
        done = max(await self._bookmark(None), (webhook.after, _WHOLE_ENTRY))
        after = done[0] - (done[1] != _WHOLE_ENTRY)
        while await self._holds_claim():
            page = await self._ask(queries.ListChanges(after=after))
            for change in page.items:
                wanted = (
                    change.type in webhook.types if webhook.types else change.type != "committed"
                )
                if wanted and (change.seq, change.index) > done:
                    if not await self._send(url, change):
                        return
                    await self._bookmark((change.seq, change.index))
                if change.type == "space_deleted":
                    remove = partial(self._gateway.webhooks.remove, webhook.space, webhook.id)
                    await self._gateway.run(remove)
                    return
            if page.cursor and page.cursor > after:
                after = page.cursor
                await self._bookmark((after, _WHOLE_ENTRY))
            else:
                await asyncio.sleep(LOOK_SECONDS)

    async def _send(self, url: httpx.URL, change: Change) -> bool:
        """Try until the receiver takes it. False if the claim was lost first."""
        body = json.encode(Notification(type=change.type, timestamp=change.time, data=change))
        message_id = f"{self._webhook.id}-{change.seq}-{change.index}"
        backoff, retry_at = pauses(*RETRY_SECONDS), 0.0
        while await self._holds_claim():
            if (left := retry_at - time.monotonic()) > 0:
                await asyncio.sleep(min(left, LOOK_SECONDS))
            elif failure := await self._post(url, signed(self._secret, message_id, body), body):
                space, name = self._webhook.space, self._webhook.id
                _log.warning("webhook %s of space %s will be retried: %s", name, space, failure)
                retry_at = time.monotonic() + next(backoff)
            else:
                return True
        return False

    async def _post(self, url: httpx.URL, headers: dict[str, str], body: bytes) -> str | None:
        """Why it failed, if it did. The answer's body is not read, and no cookie is kept."""
        request = httpx.Request("POST", url, headers=headers, content=body)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                response = await self._client.send(request, stream=True)
                await response.aclose()
        except (httpx.HTTPError, TimeoutError) as error:
            return type(error).__name__
        self._client.cookies.clear()
        return None if response.is_success else f"status {response.status_code}"

    async def _holds_claim(self) -> bool:
        """Asked of the registry, so that gateways which do not send need not open the space."""
        if (now := time.monotonic()) < self._renew_at:
            return True
        seconds = queries.CLAIM_SECONDS
        claim = queries.Claim(
            topic="changes", group=self._group, member=self._member, seconds=seconds
        )
        self._renew_at = now + seconds / 3
        registry = self._gateway.site.registry
        return await self._gateway.run(
            partial(following.claim, registry, self._webhook.space, claim)
        )

    async def _bookmark(self, move_to: tuple[int, int] | None) -> tuple[int, int]:
        return await self._ask(
            queries.Bookmark(topic="changes", group=self._group, move_to=move_to)
        )

    async def _ask(self, request: Request[T]) -> T:
        return await self._gateway.run_in(self._webhook.space, lambda space: space.execute(request))
