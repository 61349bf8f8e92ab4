"""A worker rebuilds only what a healing cannot give back."""

import pytest

from rescind._handles import healing
from rescind_services.replay import Hosted, Worker
from rescind_streams.rules.repair.healing import steps
from tests.chats import model, user
from tests.replay.providers import completion, provider
from tests.replay.sessions import SECRET


@pytest.fixture
def repair(ledger, space):
    """One session saw the secret. Another saw only an innocent memory of the first."""
    agent = space.agent("support")
    first, second = agent.session("first"), agent.session("second")
    first.add(user("I have moved to Oslo with my cat."))
    secret = first.get(agent.remember(SECRET))
    first.add(model("Noted."))
    first.remember("Enter with 4821")
    second.get(first.remember("Has moved to Oslo with a cat"))
    second.add_many([user("Where am I?"), model("In Oslo.")])
    space.revoke(secret)
    with (
        provider(lambda asked: completion("Hello.")) as server,
        Worker(ledger, Hosted(server.url, "m"), memories=False) as worker,
    ):
        yield lambda: {outcome.session for outcome in worker.repair(space)}


@pytest.mark.parametrize(
    ("policy", "rebuilt"), [("off", {"first", "second"}), ("supported", {"first"})]
)
def test_it_heals_as_the_policy_says_and_only_once(space, repair, policy, rebuilt):
    space.policy(heal=policy)
    assert repair() == rebuilt
    written = len(list(space.events()))
    assert space.pending().quarantined and not space.pending().sessions
    assert repair() == set() and len(list(space.events())) == written


def test_it_finishes_a_healing_whose_caller_died(space, repair, monkeypatch):
    def die(*arguments, **options):
        raise KeyboardInterrupt

    # The caller dies with its first cases in hand, and so cannot give the healing up.
    monkeypatch.setattr(steps, "_LEASE", 1)
    monkeypatch.setattr(healing, "suppress", die)
    with pytest.raises(KeyboardInterrupt):
        space.heal(judge=die)

    def done():
        return [e.data["done"] for e in space.events() if e.type == "healing_changed"][-1]

    assert not done()
    repair()
    assert done() and not space.pending().sessions
