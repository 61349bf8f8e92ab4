"""Kafka's clients, with our access, our timeouts and our errors."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient
from kafka.net.sasl.oauth import AbstractTokenProvider

from rescind_schema import limits
from rescind_schema.errors import Forbidden, Unavailable
from rescind_streams.cluster.settings import Brokers

#: After this a silent broker is given up on, and its successor is looked for.
REQUEST_SECONDS = 5.0
#: Long enough for a new leader to be chosen, and under the deadline of a call.
PATIENCE_SECONDS = 20.0
#: A new client tries one broker, chosen at random, for all the time that it is given. Several
#: short tries get past one that accepts connections and then says nothing.
_BOOTSTRAP_SECONDS = (1, 1, 1, 2, 2, 3, 5)
#: A producer that waits for a broker looks again this often, and whenever that one answers.
_PAUSE_MS = 50


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers

    def token(self) -> str:
        return self._brokers.token()


class _ProducerNetwork(KafkaNetClient):  # type: ignore[misc]
    def connection_delay(self, node_id: int) -> int:
        """kafka-python gives 0 for a broker that is busy or silent, and its producer then spins."""
        return _PAUSE_MS


def admin(brokers: Brokers) -> Any:
    options = _options(brokers, request_timeout_ms=PATIENCE_SECONDS * 1000)
    return _connect(brokers, KafkaAdminClient, options)


def producer(brokers: Brokers) -> Any:
    """Not idempotent, so no timeout can leave it in a state that needs a restart.

    Readers of every topic drop repeats. A broker takes a connection's requests one at a time, so
    it is sent one at a time: messages that wait go together, and a resent one keeps its place.
    """
    options = _options(
        brokers,
        acks="all",
        enable_idempotence=False,
        max_in_flight_requests_per_connection=1,
        max_request_size=brokers.message_bytes,
        batch_size=256 * limits.KIB,
        delivery_timeout_ms=PATIENCE_SECONDS * 1000,
        max_block_ms=REQUEST_SECONDS * 1000,
        allow_auto_create_topics=False,
        metrics_enabled=False,
    )
    return _connect(brokers, KafkaProducer, options, _ProducerNetwork)


def linger(producer: Any, milliseconds: int) -> None:
    """Change `linger_ms`, which a producer reads afresh each time that it looks for work."""
    producer._accumulator.config["linger_ms"] = milliseconds


def consumer(brokers: Brokers, **more: Any) -> Any:
    options = _options(
        brokers,
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        metrics_enabled=False,
        **more,
    )
    return _connect(brokers, KafkaConsumer, options)


@contextmanager
def kafka_errors(brokers: Brokers) -> Iterator[None]:
    try:
        yield
    except (errors.AuthorizationError, errors.SaslAuthenticationFailedError) as error:
        raise Forbidden(
            f"Kafka refused us ({error}); check RESCIND_KAFKA_USERNAME and _PASSWORD, or "
            "_TOKEN_FILE, and that user's rights"
        ) from error
    except errors.KafkaError as error:
        raise Unavailable(
            f"Kafka at {', '.join(brokers.kafka.servers)} is unavailable, or did not let us in: "
            f"{error}"
        ) from error


def _connect(
    brokers: Brokers, client: Any, options: dict[str, Any], net: Any = KafkaNetClient
) -> Any:
    def attempt(seconds: int) -> Any:
        # A constructor that fails leaves its thread and sockets behind, and probes try for ever.
        with ExitStack() as unless_made:

            def network(**config: Any) -> Any:
                made = net(**config)
                unless_made.callback(made.close)
                return made

            connected = client(**options, kafka_client=network, bootstrap_timeout_ms=seconds * 1000)
            unless_made.pop_all()
            return connected

    with kafka_errors(brokers):
        for seconds in _BOOTSTRAP_SECONDS[:-1]:
            with suppress(errors.KafkaTimeoutError):
                return attempt(seconds)
        return attempt(_BOOTSTRAP_SECONDS[-1])


def _options(brokers: Brokers, **more: Any) -> dict[str, Any]:
    access = brokers.kafka
    transport = "SSL" if access.tls else "PLAINTEXT"
    sasl = access.username or brokers.token_file
    options = {
        "bootstrap_servers": access.servers,
        "client_id": "rescind",
        "security_protocol": f"SASL_{transport}" if sasl else transport,
        "ssl_context": access.tls,
        "sasl_mechanism": brokers.sasl_mechanism if sasl else None,
        "sasl_plain_username": access.username,
        "sasl_plain_password": access.password,
        "sasl_oauth_token_provider": _Tokens(brokers) if brokers.token_file else None,
        "request_timeout_ms": REQUEST_SECONDS * 1000,
        "reconnect_backoff_max_ms": 500,
        **more,
    }
    return {name: int(v) if name.endswith("_ms") else v for name, v in options.items()}
