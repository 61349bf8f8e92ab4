"""`rescind replay`, also as a process that serves turns and is killed."""

import json
import signal

import httpx
import pytest
from click.testing import CliRunner

import rescind
from benchmarks.forgetting.conversing import user
from rescind.models import ChatEndpoint
from rescind_services.cli import main
from rescind_services.replay.claims import LEASE_SECONDS
from tests.replay import tiny
from tests.replay.sessions import SECRET, converse, process, read_until, scripted

TOKEN = "only-for-this-test"


@pytest.fixture
def arguments(address, space, tiny_folder):
    where = ["--ledger", address["where"], "--space", space.name]
    return ["replay", *where, "--model", tiny_folder("llama"), "--max-new-tokens", "8"]


@pytest.fixture
def replay(arguments):
    return lambda *more: CliRunner().invoke(main, [*arguments, *more], catch_exceptions=False)


@pytest.fixture
def secret(space):
    return space.agent("support").remember(SECRET)


def test_it_rebuilds_what_is_named_then_the_rest(replay, space, secret):
    for name in ("one", "two\x1b[2J"):
        converse(space.agent("support").session(name), scripted, secret)
    space.revoke(secret)
    [outcome] = json.loads(replay("one", "--json", "--mode", "drafted").stdout)
    assert (outcome["session"], outcome["certificate"]["mode"]) == ("one", "drafted")
    rest = replay()
    assert rest.exit_code == 0 and "two\\x1b[2J: rebuilt from turn 3; 2 turns" in rest.stdout
    assert replay("--model", "/no/such/model").output == "Nothing to rebuild.\n"


def test_a_failure_sets_the_exit_code(replay, space, secret):
    converse(space.agent("support").session("long"), scripted, secret, ["why " * tiny.CONTEXT])
    space.revoke(secret)
    result = replay()
    assert result.exit_code == 1 and "long: not rebuilt" in result.stdout


@pytest.mark.parametrize(
    ("more", "code", "cause"),
    [
        (["nobody"], 3, "nobody"),
        (["chat", "--follow"], 2, "cannot be named"),
        (["--listen", "0"], 2, "needs --follow"),
        (["--follow", "--listen", "0"], 2, "RESCIND_WORKER_TOKEN"),
        (["--temperature", "-1"], 2, "temperature"),
        (["--model", "/no/such/model"], 2, "cannot load the model"),
        (["--endpoint", "nowhere"], 2, "must begin with http"),
        (["--tools", __file__], 2, "cannot read the tools"),
    ],
)
def test_bad_input_changes_nothing(replay, space, secret, more, code, cause):
    chat = converse(space.agent("support").session("chat"), scripted, secret)
    space.revoke(secret)
    result = replay(*more)
    assert (result.exit_code, cause in result.stderr, chat.tainted) == (code, True, True)


def test_turns_served_over_http_are_rebuilt_warm_with_no_further_call(arguments, space, secret):
    command = ["-m", "rescind_services.cli", *arguments, "--follow", "--listen", "0", "--json"]
    with process(*command, RESCIND_WORKER_TOKEN=TOKEN) as worker:
        url = read_until(worker.stderr, "Serving turns at").split()[-1]

        def model(session, key=TOKEN):
            metadata = {"space": space.name, "session": session}
            return ChatEndpoint(url, "any", api_key=key, metadata=metadata)

        agent = space.agent("support")
        chat = converse(agent.session("chat"), model("chat"), secret)
        twin = converse(agent.session("twin"), model("twin"))
        space.revoke(secret)
        assert json.loads(worker.stdout.readline())["certificate"]["tokens_reused"] > 0
        assert chat.messages() == twin.messages()

        with pytest.raises(rescind.Forbidden):
            model("chat", "wrong")([user("Hi")])
        with pytest.raises(rescind.Invalid, match="404"):
            model("nobody")([user("Hi")])
        for body in (b"", b"\xff", b'{"messages": []}', b"[" * 100_000):
            headers = {"Authorization": f"Bearer {TOKEN}"}
            assert (
                httpx.post(f"{url}/chat/completions", content=body, headers=headers).status_code
                == 400
            )

        worker.send_signal(signal.SIGTERM)
        assert worker.wait(60) == 0


def test_a_worker_killed_half_way_loses_nothing(arguments, replay, space, secret, let_pass):
    agent, questions = space.agent("support"), [f"And {n}?" for n in range(10)]
    chats = [converse(agent.session(f"chat-{n}"), scripted, secret, questions) for n in range(6)]
    command = ["-m", "rescind_services.cli", *arguments, "--follow", "--batch", "1"]
    with process(*command) as first:
        read_until(first.stderr, "Following")
        space.revoke(secret)
        read_until(first.stdout, "rebuilt")
    assert 0 < len(space.pending().sessions) < len(chats)
    let_pass(LEASE_SECONDS)
    assert replay().exit_code == 0 and not space.pending()
    assert sum(event.type == "session_rebuilt" for event in space.events()) == len(chats)
    assert all(chat.messages() == chats[0].messages() for chat in chats)
