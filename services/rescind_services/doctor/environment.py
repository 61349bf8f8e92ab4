"""Variables that look like settings and are not."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from rescind_services.doctor.findings import Finding

_ACCESS = "USERNAME USERNAME_FILE PASSWORD PASSWORD_FILE CA_FILE CERT_FILE KEY_FILE"
_OTHERS = """
    ARCHIVE_KEY CASSANDRA CASSANDRA_DATACENTER CASSANDRA_REPLICAS CASSANDRA_SERVER_NAME
    CASSANDRA_TLS EMBEDDER KAFKA KAFKA_SASL_MECHANISM KAFKA_SECURITY_PROTOCOL LEDGER LOG
    MASTER_KEY MASTER_KEY_FILE MODEL_KEY NAMESPACE PARTITIONS REPLICAS RERANKER TOKEN WORKER_TOKEN
    KAFKA_MESSAGE_MIB KAFKA_TOKEN_FILE WEBHOOKS_TO
"""
KNOWN = {
    *(f"{server}_{name}" for server in ("KAFKA", "CASSANDRA") for name in _ACCESS.split()),
    *_OTHERS.split(),
}


def examine(variables: Iterable[str]) -> Iterator[Finding]:
    for variable in sorted(variables):
        if (name := variable.removeprefix("RESCIND_")) != variable and name not in KNOWN:
            like = get_close_matches(name, KNOWN, 1)
            fix = f"did you mean RESCIND_{like[0]}?" if like else "remove it"
            yield Finding("warn", "environment", f"nothing reads {variable}; {fix}")
