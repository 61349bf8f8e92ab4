"""The Faust app: it shares the log's partitions among processors, and brings each its records."""

import asyncio
import signal
import tempfile
from collections.abc import Callable
from typing import Any

import faust
from aiokafka.abc import AbstractTokenProvider
from faust.auth import OAuthCredentials

from rescind_schema.errors import Unavailable
from rescind_streams.cluster import Settings
from rescind_streams.cluster.topic import Message
from rescind_streams.processors.processor import Processor

#: A dead processor's partitions wait this long. Faust's own default is a minute.
_SESSION_SECONDS = 6.0
#: Records that Faust holds for the agent. Each may be 16 MiB.
_BUFFERED = 256
#: Faust leaves its group politely, which takes for ever if Kafka is down.
_STOP_SECONDS = 10.0


def run(settings: Settings, processor: Processor, on_started: Callable[[], None]) -> None:
    """Feed `processor` until SIGINT or SIGTERM."""
    # Faust insists on a folder, though with no tables it keeps nothing there.
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(_run(settings, processor, folder, on_started))


async def _run(
    settings: Settings, processor: Processor, folder: str, on_started: Callable[[], None]
) -> None:
    app, told_to_stop = _app(settings, processor, folder), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, told_to_stop.set)

    async def live() -> None:
        await app.start()
        on_started()
        # A service of Faust's that crashes tells nobody outside its own worker.
        while not app.should_stop:
            await asyncio.sleep(0.5)

    living, stopping = asyncio.create_task(live()), asyncio.create_task(told_to_stop.wait())
    await asyncio.wait([living, stopping], return_when=asyncio.FIRST_COMPLETED)
    cause = app.crash_reason or (living.exception() if living.done() else None)
    living.cancel()
    await asyncio.wait([asyncio.create_task(app.stop())], timeout=_STOP_SECONDS)
    if not told_to_stop.is_set():
        raise Unavailable(f"Faust has stopped ({cause!r}); start the processor again")


def _app(settings: Settings, processor: Processor, folder: str) -> Any:
    app: Any = faust.App(
        settings.topic("processors"),
        broker=[f"kafka://{server}" for server in settings.kafka.servers],
        broker_credentials=_credentials(settings),
        broker_session_timeout=_SESSION_SECONDS,
        broker_heartbeat_interval=_SESSION_SECONDS / 6,
        broker_request_timeout=2 * _SESSION_SECONDS,
        broker_rebalance_timeout=_SESSION_SECONDS,
        consumer_auto_offset_reset="latest",  # A lane reads what came before by itself.
        datadir=folder,
        store="memory://",
        stream_buffer_maxsize=_BUFFERED,
        stream_wait_empty=False,
        table_standby_replicas=0,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        loop=asyncio.get_running_loop(),
    )
    # Raw, because Faust drops a message that it cannot decode.
    log = app.topic(settings.topic("log"), key_serializer="raw", value_serializer="raw")

    async def follow(stream: Any) -> None:
        """Nothing here can fail or wait: Faust would drop the message, or its whole group."""
        async for event in stream.events():
            record = event.message
            processor.offer(
                record.partition, Message(record.offset, record.key, record.value or b"")
            )

    async def assigned(sender: Any, partitions: Any, **_: Any) -> None:
        processor.assign(place.partition for place in partitions)

    app.agent(log, name="follow")(follow)
    app.on_partitions_assigned.connect(assigned)
    return app


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def token(self) -> str:
        return self._settings.token()


def _credentials(settings: Settings) -> Any:
    access = settings.kafka
    if settings.token_file:
        return OAuthCredentials(oauth_cb=_Tokens(settings), ssl_context=access.tls)
    if access.username:
        return faust.SASLCredentials(
            username=access.username,
            password=access.password,
            ssl_context=access.tls,
            mechanism=settings.sasl_mechanism,
        )
    return faust.SSLCredentials(access.tls) if access.tls else None
