"""From a revocation over HTTP, through Kafka, to workers of which one is killed."""

import select
from contextlib import ExitStack

import pytest

import rescind
from tests.replay.sessions import SECRET, converse, eventually, process, read_until, scripted

QUESTIONS = [f"And {number}?" for number in range(8)]


@pytest.fixture
def alone(new_namespace, serve):
    """A cluster of its own, since these workers serve every space whose revocations they hear."""
    namespace = new_namespace()
    with namespace.running("process"), namespace.connect() as cluster:
        served = serve(cluster)
        yield namespace, {"where": served.url, "token": served.token()}


def test_a_survivor_finishes_what_a_killed_worker_began(alone, tiny_folder):
    namespace, cluster_address = alone
    command = [
        *("-m", "rescind_services.cli", "replay", "--follow", "--kafka", "--all-spaces"),
        *("--ledger", cluster_address["where"], "--model", tiny_folder("llama")),
        *("--batch", 1, "--max-new-tokens", 16),
    ]
    environment = {
        "RESCIND_TOKEN": cluster_address["token"],
        "RESCIND_KAFKA": namespace.variables["RESCIND_KAFKA"],
        "RESCIND_NAMESPACE": namespace.name,
    }
    with ExitStack() as stack:
        workers = [stack.enter_context(process(*command, **environment)) for _ in range(2)]
        space = stack.enter_context(rescind.open(**cluster_address)).space("replayed")
        agent = space.agent("support")
        secret = agent.remember(SECRET)
        chats = [
            converse(agent.session(f"chat-{n}"), scripted, secret, QUESTIONS) for n in range(5)
        ]
        for worker in workers:
            read_until(worker.stderr, "Following")

        space.revoke(secret)
        [spoke, *_], _, _ = select.select([worker.stdout for worker in workers], [], [], 240)
        assert "rebuilt from turn 3" in spoke.readline()
        next(worker for worker in workers if worker.stdout is spoke).kill()
        assert space.pending().sessions, "the worker had finished, so its death proves nothing"

        eventually(lambda: not space.pending())
        assert sum(event.type == "session_rebuilt" for event in space.events()) == len(chats)
        assert all(chat.messages() == chats[0].messages() for chat in chats)
        assert "4821" not in str(chats[0].messages())
