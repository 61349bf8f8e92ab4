"""Servers of its own, which want TLS and passwords, and whose files are searched."""

import ipaddress
import json
import socket
import sys
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from kafka.admin import UserScramCredentialUpsertion

import rescind
from rescind_services.local import Cassandra
from rescind_streams.cluster import Cluster, checks, clients
from rescind_streams.cluster.database import Database
from rescind_streams.cluster.setup import set_up
from tests.chats import asks, call, user
from tests.cluster.fixtures import Servers, eventually, from_jars, name_a_namespace
from tests.cluster.spaces import Loaded, number
from tests.cluster.test_processors import in_the_views

pytestmark = pytest.mark.cluster

LOGIN = 'org.apache.kafka.common.security.plain.PlainLoginModule required username="u" password="p"'
SCRAM = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
#: With this the broker takes a token that is not signed, if it has not expired.
OAUTH = (
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
    ' unsecuredLoginStringClaim_sub="u";'
)


def certify(path):
    """Write a certificate for loopback, and beside it the same with its private key."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    names = [x509.IPAddress(ipaddress.ip_address("127.0.0.1")), x509.DNSName("nodes.test")]
    day, pem = timedelta(days=1), serialization.Encoding.PEM
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(pem)
    )
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate)
    path.with_suffix(".both").write_bytes(secret + certificate)
    return str(path), str(path.with_suffix(".both"))


def works(attempt):
    try:
        attempt()
    except (rescind.Unavailable, rescind.Forbidden):
        return False
    return True


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    certificate, both = certify(folder / "server.pem")
    kafka = {
        "listener.security.protocol.map": "CLIENT:SASL_SSL,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.client.oauthbearer.sasl.jaas.config": OAUTH,
        "listener.name.client.scram-sha-512.sasl.jaas.config": SCRAM,
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": f'{LOGIN} user_u="p";',
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": both,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificate,
    }
    factory = {"class_name": "org.apache.cassandra.security.PEMBasedSslContextFactory"}
    cassandra = {
        "authenticator": "PasswordAuthenticator",
        "client_encryption_options": {
            "enabled": True,
            "keystore": both,
            "truststore": certificate,
            "ssl_context_factory": factory,
        },
    }
    options = {"kafka": {"properties": kafka}, "cassandra": {"settings": cassandra}}
    with from_jars(folder, **options) as (broker, node):
        namespace = name_a_namespace(
            Servers(broker.address, node.address),
            folder,
            KAFKA_SECURITY_PROTOCOL="SASL_SSL",
            KAFKA_SASL_MECHANISM="PLAIN",
            KAFKA_USERNAME="u",
            KAFKA_PASSWORD="p",
            KAFKA_CA_FILE=certificate,
            CASSANDRA_TLS="true",
            CASSANDRA_CA_FILE=certificate,
            CASSANDRA_USERNAME="cassandra",
            CASSANDRA_PASSWORD="cassandra",
        )
        with clients.admin(namespace.settings) as admin:
            credential = UserScramCredentialUpsertion("u", "SCRAM-SHA-512", "scrambled")
            assert admin.alter_user_scram_credentials([credential]) == {"u": None}
        namespace = namespace.but(KAFKA_SASL_MECHANISM="", KAFKA_PASSWORD="scrambled")
        # Cassandra makes its first role a moment after it opens its port.
        eventually(lambda: works(lambda: Database(namespace.settings).close()))
        set_up(namespace.settings)
        with namespace.running("process"), namespace.connect() as cluster:
            yield namespace, cluster, broker, node


def holding(folder, needle):
    """The files under `folder` in which these bytes occur."""
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        try:
            found += [path.relative_to(folder).as_posix()] * (needle in path.read_bytes())
        except FileNotFoundError:
            continue  # A compaction took it.
    return found


def test_the_wrong_password_or_certificate_does_not_get_in(secured, tmp_path, monkeypatch):
    monkeypatch.setattr(clients, "_BOOTSTRAP_SECONDS", (3,))
    namespace, stranger = secured[0], certify(tmp_path / "stranger.pem")[0]
    Database(namespace.but(CASSANDRA_SERVER_NAME="nodes.test").settings).close()
    for change, error, words in [
        ({"CASSANDRA_PASSWORD": "wrong"}, rescind.Forbidden, "RESCIND_CASSANDRA_USERNAME"),
        ({"CASSANDRA_CA_FILE": stranger}, rescind.Unavailable, "certificate"),
        ({"CASSANDRA_SERVER_NAME": "other.test"}, rescind.Unavailable, "certificate"),
        ({"KAFKA_PASSWORD": "wrong"}, rescind.Unavailable, "did not let us in"),
        ({"KAFKA_CA_FILE": stranger}, rescind.Unavailable, "did not let us in"),
    ]:
        with pytest.raises(error, match=words):
            Cluster(namespace.but(**change).settings)


def test_a_managed_kafka_with_oauth_and_messages_of_8_mib(secured, name, tmp_path, monkeypatch):
    def issue(seconds):
        parts = ({"alg": "none"}, {"sub": "u", "iat": 0, "exp": time.time() + seconds})
        encoded = (urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in parts)
        (tmp_path / "token").write_bytes(b".".join(encoded) + b".")

    managed = secured[0].but(
        NAMESPACE="managed",
        KAFKA_SASL_MECHANISM="OAUTHBEARER",
        KAFKA_TOKEN_FILE=str(tmp_path / "token"),
        KAFKA_USERNAME="",
        KAFKA_PASSWORD="",
        KAFKA_MESSAGE_MIB="8",
    )
    issue(3600)
    set_up(settings := managed.settings)
    with clients.admin(settings) as admin:
        assert checks.describe(admin, "managed.log").config["max.message.bytes"] == str(8 * 2**20)
    with managed.running("process"), managed.connect() as cluster:
        loaded, large = Loaded(cluster, name), {"text": "", "value": "x" * 990_000}
        with pytest.raises(rescind.Invalid, match="split"):
            loaded.agent.remember_many([large | {"text": "too much"}] * 8)
        assert len(loaded.agent.remember_many([large | {"text": "fits"}] * 4)) == 4
        in_the_views(cluster, loaded)
    issue(-3600)
    monkeypatch.setattr(clients, "_BOOTSTRAP_SECONDS", (3,))
    assert not works(lambda: clients.admin(settings).close())


def test_no_content_is_in_the_servers_files(secured, name):
    _, cluster, kafka, cassandra = secured
    canary, in_the_clear = f"canary{uuid.uuid4().hex}", f"agent{uuid.uuid4().hex}"
    loaded = Loaded(cluster, name)
    space, agent = loaded.space, loaded.space.agent(in_the_clear)
    fields = dict.fromkeys(("subject", "attribute", "value", "owner", "key"), canary)
    record = agent.remember(canary, metadata={canary: canary}, **fields)
    space.tool("look", effect="read")
    chat = agent.session(canary, owner=canary, context={canary: canary})
    chat.add(user(canary))
    chat.recall(canary)
    chat.add(asks(asked := call("look", canary, what=canary)))
    chat.call(asked, run=lambda what: what)
    space.grant("pay", by=canary, arguments={canary: canary})
    space.revoke(record, note=canary, by=canary)
    in_the_views(cluster, loaded)
    # The commit log is not compressed, and holds every write until a flush.
    for server in (kafka, cassandra):
        assert holding(server.folder, in_the_clear.encode())
        assert holding(server.folder, canary.encode()) == []
        assert holding(server.folder, loaded.storage.vault.key(number(record))) == []
        assert holding(server.folder, cluster.settings.master_keys[0]) == []


def test_the_documented_steps_take_an_erased_key_out_of_cassandras_files(secured, name):
    namespace, cluster, _, cassandra = secured
    loaded = Loaded(cluster, name)
    secret, kept = loaded.agent.remember("secret"), loaded.agent.remember("kept")
    cql = "SELECT wrapped FROM keys WHERE space = ? AND bucket = 0 AND id = ?"
    ((erased,),), ((live,),) = (cluster.database.run(cql, name, number(r)) for r in (secret, kept))
    cassandra.nodetool("snapshot", "--", namespace.name)
    loaded.space.erase(secret)
    before = " ".join(holding(cassandra.folder, erased))
    assert [place in before for place in ("commitlog", "snapshots", "Data.db")] == [True] * 3

    cassandra.nodetool("flush", namespace.name, "keys")
    cassandra.nodetool("compact", namespace.name, "keys")
    cassandra.nodetool("clearsnapshot", "--all", "--", namespace.name)
    cassandra.nodetool("drain")
    cassandra.stop()
    with pytest.raises(rescind.Unavailable, match="Cassandra"):
        loaded.agent.remember("while it is down")
    assert loaded.space.get(kept).text == "kept"
    cassandra.start()

    assert holding(cassandra.folder, erased) == []
    assert holding(cassandra.folder, live)
    eventually(lambda: works(lambda: loaded.agent.remember("afterwards", key="k")))
    in_the_views(cluster, loaded)
    texts = [record.text for record in Loaded(cluster, name).space.records()]
    assert texts == ["", "kept", "afterwards"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_a_node_that_comes_back_at_another_address_is_found_by_its_name(secured, monkeypatch):
    namespace, _, _, cassandra = secured
    where, resolve = {"nodes.test": "127.0.0.1"}, socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda host, *a, **k: resolve(where.get(host, host), *a, **k)
    )
    named = namespace.but(
        CASSANDRA=f"nodes.test:{cassandra.node.port}", CASSANDRA_SERVER_NAME="nodes.test"
    )
    with closing(Database(named.settings)) as database:
        before = database.run("SELECT name FROM deployment")
        cassandra.stop()
        settings = json.loads((cassandra.folder / "cassandra.yaml").read_text())
        settings["rpc_address"] = where["nodes.test"] = "127.0.0.2"
        moved = Cassandra(cassandra.folder, settings=settings, host="127.0.0.2")
        try:
            moved.start()
            eventually(lambda: works(lambda: database.run("SELECT name FROM deployment")))
            assert database.run("SELECT name FROM deployment") == before
        finally:
            moved.node.kill()
