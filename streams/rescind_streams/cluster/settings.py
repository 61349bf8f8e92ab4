"""Where the servers are and how to be let in, from the environment."""

import os
import re
import ssl
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from rescind_schema import limits
from rescind_schema.errors import Invalid
from rescind_schema.stored.sealing import KEY_BYTES

#: It starts the names of topics and is the keyspace, which Cassandra limits to 48 characters.
_NAMESPACE = re.compile(r"[a-z][a-z0-9_]{0,47}")
_ADDRESS = re.compile(r"(?:\[(?P<v6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]+))(?::(?P<port>\d{1,5}))?")
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
_MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "OAUTHBEARER")
#: Every process keeps a thread and a checkpoint for each partition that it works on.
_MOST_PARTITIONS = 1024
#: More is surely a mistake.
_MOST_REPLICAS = 9
#: A message has room for Kafka's own framing beside its entry.
_FRAMING_BYTES = 1 * limits.MIB
MESSAGE_BYTES = limits.ENTRY_BYTES + _FRAMING_BYTES
#: The cap of the strictest managed service that we know of.
_LEAST_MESSAGE_MIB = 8


@dataclass(frozen=True)
class Access:
    """How to reach one kind of server."""

    addresses: tuple[tuple[str, int], ...]
    tls: ssl.SSLContext | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)

    @property
    def servers(self) -> list[str]:
        return [f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in self.addresses]


@dataclass(frozen=True)
class Brokers:
    """All that a subscriber needs. It holds no key, and cannot reach one."""

    kafka: Access
    sasl_mechanism: str
    namespace: str
    #: For OAUTHBEARER. Something else keeps a valid token in this file.
    token_file: Path | None = field(default=None, kw_only=True)
    #: The largest message that the brokers take.
    message_bytes: int = field(default=MESSAGE_BYTES, kw_only=True)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] | None = None) -> "Brokers":
        env = _Environment(environment)
        namespace = env.get("NAMESPACE") or "rescind"
        if not _NAMESPACE.fullmatch(namespace):
            raise Invalid(
                f"RESCIND_NAMESPACE is {namespace!r}; use up to 48 lower-case letters, digits "
                "and '_', starting with a letter"
            )
        protocol = env.choice("KAFKA_SECURITY_PROTOCOL", _PROTOCOLS)
        kafka = env.access("KAFKA", 9092, tls=protocol.endswith("SSL"))
        mechanism = env.choice("KAFKA_SASL_MECHANISM", _MECHANISMS)
        token_file = env.get("KAFKA_TOKEN_FILE")
        if (mechanism == "OAUTHBEARER") != bool(token_file) or (token_file and kafka.username):
            raise Invalid(
                "RESCIND_KAFKA_TOKEN_FILE goes with a RESCIND_KAFKA_SASL_MECHANISM of OAUTHBEARER, "
                "in place of a user name; set both or neither"
            )
        if protocol.startswith("SASL") != bool(kafka.username or token_file):
            raise Invalid(
                "RESCIND_KAFKA_USERNAME or _TOKEN_FILE goes with a RESCIND_KAFKA_SECURITY_PROTOCOL "
                "of SASL_SSL or SASL_PLAINTEXT; set both or neither"
            )
        least, most = _LEAST_MESSAGE_MIB, MESSAGE_BYTES // limits.MIB
        brokers = Brokers(
            kafka,
            mechanism,
            namespace,
            token_file=Path(token_file) if token_file else None,
            message_bytes=env.number("KAFKA_MESSAGE_MIB", most, least=least, most=most)
            * limits.MIB,
        )
        if token_file:
            brokers.token()
        return brokers

    @property
    def entry_bytes(self) -> int:
        """The largest entry that fits a message."""
        return self.message_bytes - _FRAMING_BYTES

    def token(self) -> str:
        """Read for each new connection, since tokens are short-lived."""
        return _read("KAFKA_TOKEN", str(self.token_file))

    def topic(self, name: str) -> str:
        return f"{self.namespace}.{name}"


@dataclass(frozen=True)
class Settings(Brokers):
    cassandra: Access
    datacenter: str | None
    #: What the nodes' certificates must name. The driver knows nodes only by their addresses.
    cassandra_name: str | None
    #: The first is the one that set-up and rotation make current.
    master_keys: tuple[bytes, ...] = field(repr=False)
    replicas: int
    cassandra_replicas: int
    #: Used at set-up only. After that, the count that was recorded then is used.
    partitions: int

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] | None = None) -> Self:
        env, brokers = _Environment(environment), Brokers.from_environment(environment)
        tls = env.choice("CASSANDRA_TLS", ("FALSE", "TRUE")) == "TRUE"
        cassandra = env.access("CASSANDRA", 9042, tls=tls)
        if len({port for _, port in cassandra.addresses}) > 1:
            raise Invalid("the nodes in RESCIND_CASSANDRA must all use one port")
        replicas = env.number("REPLICAS", 3, most=_MOST_REPLICAS)
        return cls(
            **vars(brokers),
            cassandra=cassandra,
            datacenter=env.get("CASSANDRA_DATACENTER"),
            cassandra_name=env.get("CASSANDRA_SERVER_NAME"),
            master_keys=env.master_keys(),
            replicas=replicas,
            cassandra_replicas=env.number("CASSANDRA_REPLICAS", replicas, most=_MOST_REPLICAS),
            partitions=env.number("PARTITIONS", 16, most=_MOST_PARTITIONS),
        )


def _read(name: str, path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        why = getattr(error, "strerror", "it is not UTF-8")
        raise Invalid(f"RESCIND_{name}_FILE names {path}, which is unreadable: {why}") from None


class _Environment:
    def __init__(self, variables: Mapping[str, str] | None) -> None:
        self._variables = os.environ if variables is None else variables

    def get(self, name: str) -> str | None:
        return self._variables.get(f"RESCIND_{name}") or None

    def secret(self, name: str) -> str | None:
        if (path := self.get(f"{name}_FILE")) is None:
            return self.get(name)
        if self.get(name):
            raise Invalid(f"RESCIND_{name} and RESCIND_{name}_FILE are both set; keep one")
        return _read(name, path)

    def choice(self, name: str, allowed: tuple[str, ...]) -> str:
        value = (self.get(name) or allowed[0]).upper()
        if value not in allowed:
            raise Invalid(f"RESCIND_{name} is {value!r}; use one of {', '.join(allowed)}")
        return value

    def number(self, name: str, default: int, *, most: int, least: int = 1) -> int:
        text = self.get(name) or str(default)
        if not (re.fullmatch(r"[0-9]{1,9}", text) and least <= int(text) <= most):
            raise Invalid(f"RESCIND_{name} is {text!r}; use a whole number from {least} to {most}")
        return int(text)

    def access(self, server: str, default_port: int, *, tls: bool) -> Access:
        addresses = []
        for text in (self.get(server) or "").split(","):
            match = _ADDRESS.fullmatch(text.strip())
            if not match or not 0 < (port := int(match["port"] or default_port)) < 2**16:
                raise Invalid(f"set RESCIND_{server} to HOST:PORT, or to several with commas")
            addresses.append((match["v6"] or match["host"], port))
        username, password = self.secret(f"{server}_USERNAME"), self.secret(f"{server}_PASSWORD")
        if bool(username) != bool(password):
            raise Invalid(f"set both RESCIND_{server}_USERNAME and _PASSWORD, or neither")
        return Access(tuple(addresses), self._tls(server, wanted=tls), username, password)

    def _tls(self, server: str, *, wanted: bool) -> ssl.SSLContext | None:
        ca, cert, key = (self.get(f"{server}_{name}_FILE") for name in ("CA", "CERT", "KEY"))
        if not wanted:
            if ca or cert or key:
                raise Invalid(f"certificates are named for RESCIND_{server}, but its TLS is off")
            return None
        try:
            context = ssl.create_default_context(cafile=ca)
            if cert:
                context.load_cert_chain(cert, key)
        except OSError as error:
            raise Invalid(f"a certificate or key for RESCIND_{server} is unfit: {error}") from None
        return context

    def master_keys(self) -> tuple[bytes, ...]:
        texts = (self.secret("MASTER_KEY") or "").replace(",", " ").split()
        try:
            keys = tuple(b64decode(text, validate=True) for text in texts)
        except ValueError:
            keys = ()
        if not keys or any(len(key) != KEY_BYTES for key in keys):
            raise Invalid(
                f"set RESCIND_MASTER_KEY to {KEY_BYTES} random bytes in base64, such as "
                f"`openssl rand -base64 {KEY_BYTES}` prints, and keep a copy: without it "
                "nothing can be read"
            )
        return keys
