from base64 import b64decode

import pytest

import rescind
from rescind_schema.extras import MissingExtra, require
from rescind_streams.cluster import Brokers, Settings
from tests.cluster.fixtures import new_master_key

KEY = new_master_key()


def settings(**changes):
    base = {"KAFKA": "k1, [::1]:19092", "CASSANDRA": "c1,c2", "MASTER_KEY": KEY}
    return Settings.from_environment({f"RESCIND_{k}": v for k, v in (base | changes).items()})


def test_the_defaults_are_those_of_production():
    read = settings()
    assert read.kafka.servers == ["k1:9092", "[::1]:19092"]
    assert read.cassandra.addresses == (("c1", 9042), ("c2", 9042))
    assert (read.topic("log"), read.replicas, read.cassandra_replicas) == ("rescind.log", 3, 3)


def test_the_extra_is_found_after_faust_has_been_imported():
    pytest.importorskip("faust")
    with pytest.raises(MissingExtra, match=r"\(no_such_module not installed"):
        require("cluster", "faust", "no_such_module")


def test_a_subscriber_needs_no_key():
    assert Brokers.from_environment({"RESCIND_KAFKA": "k"}).topic("events") == "rescind.events"


def test_secrets_come_from_files_and_are_never_shown(tmp_path):
    older = new_master_key()
    (tmp_path / "keys").write_bytes(f"\ufeff{KEY}\r\n{older}\r\n".encode())
    read = settings(
        MASTER_KEY="",
        MASTER_KEY_FILE=str(tmp_path / "keys"),
        CASSANDRA_USERNAME="u",
        CASSANDRA_PASSWORD="hunter2",
    )
    assert read.master_keys == (b64decode(KEY), b64decode(older))
    assert "hunter2" not in repr(read)
    assert repr(b64decode(KEY)) not in repr(read)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"KAFKA": ""}, "set RESCIND_KAFKA to HOST:PORT"),
        ({"KAFKA": "kafka://k:9092"}, "set RESCIND_KAFKA to HOST:PORT"),
        ({"CASSANDRA": "c:70000"}, "set RESCIND_CASSANDRA to HOST:PORT"),
        ({"CASSANDRA": "a:1,b:2"}, "one port"),
        ({"MASTER_KEY": ""}, "32 random bytes"),
        ({"MASTER_KEY": "c2hvcnQ="}, "32 random bytes"),
        ({"MASTER_KEY": "clé"}, "32 random bytes"),
        ({"MASTER_KEY_FILE": "keys"}, "keep one"),
        ({"MASTER_KEY": "", "MASTER_KEY_FILE": "no-such-file"}, "unreadable"),
        ({"NAMESPACE": "a; DROP KEYSPACE b"}, "RESCIND_NAMESPACE"),
        ({"REPLICAS": "0"}, "from 1 to 9"),
        ({"PARTITIONS": "many"}, "whole number"),
        ({"KAFKA_SECURITY_PROTOCOL": "TLS"}, "use one of"),
        ({"KAFKA_SECURITY_PROTOCOL": "SASL_SSL"}, "both or neither"),
        ({"KAFKA_USERNAME": "u", "KAFKA_PASSWORD": "p"}, "both or neither"),
        ({"CASSANDRA_USERNAME": "u"}, "or neither"),
        ({"CASSANDRA_CA_FILE": "ca.pem"}, "its TLS is off"),
        ({"CASSANDRA_TLS": "true", "CASSANDRA_CA_FILE": "no-such-file"}, "unfit"),
    ],
)
def test_bad_settings_are_named(changes, words):
    with pytest.raises(rescind.Invalid, match=words):
        settings(**changes)


def test_an_oauth_token_is_read_afresh_and_misfit_settings_are_named(tmp_path):
    (file := tmp_path / "token").write_text("one\n")
    oauth = {"KAFKA_SASL_MECHANISM": "oauthbearer", "KAFKA_SECURITY_PROTOCOL": "SASL_PLAINTEXT"}
    read = settings(**oauth, KAFKA_TOKEN_FILE=str(file))
    file.write_text("two\n")
    assert read.token() == "two"
    for wrong, words in [
        (oauth, "TOKEN_FILE goes with"),
        (oauth | {"KAFKA_TOKEN_FILE": str(tmp_path / "absent")}, "unreadable"),
        ({"KAFKA_MESSAGE_MIB": "7"}, "from 8 to 17"),
    ]:
        with pytest.raises(rescind.Invalid, match=words):
            settings(**wrong)
