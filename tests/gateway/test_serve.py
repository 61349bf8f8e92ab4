"""`rescind serve` as a process."""

import ipaddress
import json
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import rescind


@pytest.fixture
def start(tmp_path):
    with ExitStack() as stack:

        def started(*options):
            command = [sys.executable, "-m", "rescind_services.cli", "serve", "--json", "--port=0"]
            command += ["--ledger", tmp_path / "ledger", *options]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.kill)
            return process, json.loads(process.stdout.readline())["url"]

        yield started


def test_sigterm_fails_readiness_ends_streams_and_finishes_what_has_begun(start, tmp_path, until):
    process, url = start("--drain-seconds", "600", "--max-requests", "2")
    with (
        rescind.open(url, timeout=0) as ledger,
        httpx.Client(base_url=url, trust_env=False, timeout=60) as http,
        ThreadPoolExecutor() as pool,
    ):
        clerk = ledger.space("shop").agent("clerk")
        clerk.remember("before")
        assert http.get("/readyz").status_code == 200
        with http.stream("GET", "/v1/spaces/other/stream/events") as stream:
            process.send_signal(signal.SIGTERM)
            assert stream.read() == b"retry: 1000\n\n"
        assert (http.get("/readyz").status_code, http.get("/healthz").status_code) == (503, 200)
        clerk.remember("while draining")

        def refuses_connections():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", http.base_url.port)) != 0

        with closing(sqlite3.connect(tmp_path / "ledger" / "shop.rescind")) as other_writer:
            other_writer.execute("BEGIN IMMEDIATE")
            # The space has room for one, so once either is refused the other has begun.
            both = [pool.submit(clerk.remember, "in flight") for _ in range(2)]
            until(lambda: any(each.done() for each in both))
            (begun,) = [each for each in both if not each.done()]
            process.send_signal(signal.SIGTERM)
            until(refuses_connections)
        assert begun.result().text == "in flight"
    assert process.wait(60) == 0
    with rescind.open(tmp_path / "ledger") as ledger:
        assert len(list(ledger.space("shop").records())) == 3


def test_it_speaks_tls_and_the_client_checks_the_certificate(start, tmp_path, monkeypatch):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = unsigned.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "cert").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    _, url = start("--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key")
    with (
        rescind.open(url, timeout=0) as ledger,
        pytest.raises(rescind.Unavailable, match="CERTIFICATE_VERIFY_FAILED"),
    ):
        ledger.spaces()
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    with rescind.open(url) as ledger:
        assert ledger.spaces() == []


def test_only_tokens_let_it_listen_beyond_loopback(run, tmp_path, monkeypatch):
    def never_bind(address, family):
        raise OSError(0, f"would have bound {address[0]}")

    monkeypatch.setattr(socket, "create_server", never_bind)
    serve = ["serve", "--ledger", tmp_path, "--host"]
    for everywhere in ("0.0.0.0", "::", "0"):
        assert "without tokens" in run(*serve, everywhere, code=2)
    assert "would have bound" in run(*serve, "0.0.0.0", "--auth", code=5)
    run("token", "create", "--operator", "--ledger", tmp_path)
    assert "would have bound" in run(*serve, "0.0.0.0", code=5)


def test_what_cannot_be_served_is_named(run, served, tmp_path):
    port = served.url.rpartition(":")[2]
    assert "in use" in run("serve", "--ledger", tmp_path, "--port", port, code=5)
    assert "not a gateway's URL" in run("serve", "--ledger", served.url, code=2)
    tls = ["--tls-cert", __file__, "--tls-key", __file__]
    assert "TLS" in run("serve", "--ledger", tmp_path, "--port", 0, *tls, code=2)


def test_a_gateway_that_has_lost_its_storage_is_alive_and_not_ready(http, tmp_path):
    assert http.get("/readyz").status_code == 200
    shutil.rmtree(tmp_path / "ledger")
    unready = http.get("/readyz")
    assert (unready.status_code, http.get("/healthz").status_code) == (503, 200)
    assert str(tmp_path) not in unready.text
