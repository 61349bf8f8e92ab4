"""What the routes share: who is calling, whether there is room, and a thread to work in."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing, suppress
from contextvars import copy_context
from typing import TypeVar

from starlette.requests import Request

from rescind_schema.api import wire
from rescind_schema.api.wire import Refusal
from rescind_schema.errors import Forbidden
from rescind_schema.limits import KIB
from rescind_services.gateway import browsers
from rescind_services.gateway.admission import Admission
from rescind_services.gateway.bodies import check_length, check_media_type, in_time
from rescind_services.gateway.capacity import Capacity, Quota
from rescind_services.gateway.heads import Heads
from rescind_services.gateway.memory import Budget, Share
from rescind_services.gateway.open_spaces import OpenSpaces
from rescind_services.gateway.rights import Bearer
from rescind_services.gateway.tokens import TRUSTED_SECONDS, Tokens
from rescind_services.webhooks.destinations import Destinations
from rescind_services.webhooks.store import Webhooks
from rescind_streams.deletion import Deleted
from rescind_streams.embedded import Folder
from rescind_streams.engine.fence import MakeEngine, open_space
from rescind_streams.engine.loop import Engine
from rescind_streams.engine.metering import METER, TURN_SECONDS, TurnOver
from rescind_streams.includes.sources import Neighbours
from rescind_streams.ports import Site
from rescind_streams.search.models import NO_MODELS, Models
from rescind_streams.service import Service

T = TypeVar("T")

#: Keys of a request's ASGI scope: what it gives back once answered, and the id of its token.
HELD, TOKEN = "rescind.held", "rescind.token"
#: Looking through a longer body would hold up the event loop.
_LONG_BODY_BYTES = 64 * KIB


class Gateway:
    """Tokens are needed if `authenticate` is set, and otherwise from when the ledger has one."""

    def __init__(
        self,
        site: Site,
        *,
        authenticate: bool = False,
        capacity: Capacity | None = None,
        models: Models = NO_MODELS,
        engine: MakeEngine = Engine,
        webhooks_to: Iterable[str] = (),
    ) -> None:
        self.site, self.tokens = site, Tokens(site.registry)
        self.webhooks, self.destinations = Webhooks(site), Destinations(webhooks_to)
        self.capacity = capacity = capacity or Capacity()
        self._open: Callable[[str], Service] = lambda space: Service(
            open_space(site, space, make=engine), models, self._neighbours
        )
        self.spaces = OpenSpaces(self._open, capacity)
        attended = not isinstance(site, Folder)
        self._neighbours: Neighbours = Neighbours(
            site.registry, self.spaces.using, attended=attended
        )
        self._long_reads = Quota(capacity.long_reads, "overloaded", "other long reads are running")
        #: Set on the way to stopping: readiness fails and streams end, while requests are served.
        self.draining = False
        self.requests = Quota(capacity.requests, "overloaded", "the gateway is full")
        self.streams = Quota(capacity.streams, "overloaded", "the gateway has too many streams")
        self.transfers = Quota(capacity.transfers, "overloaded", "other spaces are being moved")
        self.heads = Heads(lambda space: self.run_in(space, last_entry))
        self._admission = Admission(capacity)
        self._by_space = Quota(capacity.requests_a_space, "space-busy", "this space is too busy")
        self.memory = Budget(capacity.requests_bytes)
        self._threads = ThreadPoolExecutor(capacity.requests, "gateway")
        self._authenticates = authenticate
        self._no_tokens_until = 0.0

    async def run(self, work: Callable[[], T]) -> T:
        with self.requests.taken():
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, copy_context().run, work)

    async def run_in(self, space: str, work: Callable[[Service], T]) -> T:
        def hosted() -> T:
            try:
                with self.spaces.using(space) as service:
                    return work(service)
            except Deleted:
                self.spaces.discard(space)
                raise

        with self._by_space.taken(space):
            return await self.run(hosted)

    async def read_in(self, space: str, work: Callable[[Service], T]) -> T:
        """As `run_in`, for work that may be run twice. It holds up its space for a turn at most."""

        def briefly(service: Service) -> T:
            TURN_SECONDS.set(self.capacity.turn_seconds)
            return work(service)

        def apart() -> T:
            service = self._open(space)
            with service.engine:
                return work(service)

        with suppress(TurnOver):
            return await self.run_in(space, briefly)
        with self._long_reads.taken():
            return await self.run(apart)

    async def bearer(
        self, request: Request, *, subscribers: bool = False, stream: bool = False
    ) -> Bearer:
        """Who is calling. The request counts against that token's limits until it is answered.

        A subscriber's token is refused unless the route takes `subscribers`.
        """
        if bearer := await self.authenticate(request):
            if bearer.subscriber and not subscribers:
                raise Forbidden("this token is for subscribing, and may do nothing else")
            request.scope[TOKEN] = bearer.id
            request.scope[HELD].enter_context(self._admission.admit(bearer, stream=stream))
        return bearer

    async def authenticate(self, request: Request) -> Bearer:
        if credentials := request.headers.get("authorization"):
            scheme, _, secret = credentials.partition(" ")
            if scheme.lower() != "bearer":
                raise Refusal("unauthenticated", "send the token as 'Authorization: Bearer TOKEN'")
            secret = secret.strip()
            return self.tokens.recall(secret) or await self.run(lambda: self.tokens.verify(secret))
        if not self._authenticates and (now := time.monotonic()) >= self._no_tokens_until:
            await self.run(self.needs_tokens)
            self._no_tokens_until = now + TRUSTED_SECONDS
        if self._authenticates:
            raise Refusal(
                "unauthenticated", "this gateway needs a token; `rescind token create` makes one"
            )
        browsers.check_local(request.headers)
        return None

    def needs_tokens(self) -> bool:
        """Once true, true for good."""
        if not self._authenticates and self.tokens.exist():
            self._authenticates = True
        return self._authenticates

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytearray]:
        """A JSON body. It counts against the gateway's memory until the block ends.

        So do the records of a reply that is built in the block, unless the request is a command.
        """
        check_media_type(request, "application/json")
        check_length(declared := int(request.headers.get("content-length", 0)), wire.BODY_BYTES)
        received = bytearray()
        with closing(Share(self.memory)) as share:
            share.expect(declared)
            with in_time():
                async with asyncio.timeout(self.capacity.body_seconds):
                    async for chunk in request.stream():
                        check_length(len(received) + len(chunk), wire.BODY_BYTES)
                        share.expect(len(received) + len(chunk))
                        received += chunk
            if len(received) > _LONG_BODY_BYTES:
                await self.run(lambda: share.admit(received))
            else:
                share.admit(received)
            before = METER.set(share.meter)
            try:
                yield received or bytearray(b"{}")
            finally:
                METER.reset(before)

    @asynccontextmanager
    async def lifespan(self, app: object) -> AsyncIterator[None]:
        tidying = asyncio.create_task(self._tidy())
        try:
            yield
        finally:
            tidying.cancel()
            await asyncio.to_thread(self._threads.shutdown)
            self.spaces.close_idle(0)

    async def _tidy(self) -> None:
        idle = self.capacity.idle_seconds
        while True:
            await asyncio.sleep(idle / 4)
            with suppress(Refusal):
                await self.run(lambda: self.spaces.close_idle(idle))


def last_entry(service: Service) -> int:
    return service.engine.read(lambda tables: tables.store.head.seq)
