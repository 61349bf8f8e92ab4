"""A repair that a release left open, at any of its steps, is finished by today's code."""

import json

import pytest

import rescind
from tests.release.checkout import RELEASES, release

#: Each space is left after one more step than the one before, until a repair gets to its end.
PROGRAM = """
import itertools, json, sys
import rescind
from rescind_schema import limits
from rescind_streams.engine import Engine

folder, verb, write, left = sys.argv[1], sys.argv[2], Engine.write, {}
for steps in itertools.count(1, 2):
    Engine.write, limits.STEP_EDGES = write, 2000
    space = rescind.open(folder).space(f"after-{steps}")
    agent, slot = space.agent("a"), {"subject": "door", "attribute": "code"}
    chain = [agent.remember("The code is 4821", **slot)]
    for n in range(3):
        chain.append(agent.remember(f"Link {n}", parents=[chain[-1]]))
    chat = agent.session("chat")
    chat.get(chain[0])
    chat.add({"role": "user", "content": "I live in Oslo"})
    chat.add({"role": "assistant", "content": "Noted"})
    innocent, retold = chat.remember("Lives in Oslo"), chat.remember("Enter with 4821")
    left[space.name] = [[each.id for each in chain], innocent.id, retold.id]
    allowed = iter(range(steps))
    Engine.write = lambda *given: write(*given) if next(allowed, None) is not None else 1 / 0
    limits.STEP_EDGES = 2
    try:
        eval(verb)
        break
    except ZeroDivisionError:
        pass
print(json.dumps(left))
"""


@pytest.mark.parametrize(
    ("format", "verb"),
    [
        (1, "space.revoke(chain[0])"),
        (1, "agent.remember('The code is new', **slot)"),
        (2, "space.erase(chain[0])"),
        (2, "space.erase(chain[0], heal='supported')"),
    ],
)
def test_it_ends_as_it_would_have_and_passes_the_audit(format, verb, tmp_path):
    left = json.loads(release(RELEASES[format]).python("-c", PROGRAM, tmp_path, verb))
    assert len(left) > 1
    with rescind.open(tmp_path) as ledger:
        for name, (chain, innocent, retold) in left.items():
            space = ledger.space(name)
            served = {record.id for record in space.agent("a").records()}
            assert served.isdisjoint(chain)
            assert (innocent in served) == ("supported" in verb or "new" in verb)
            assert space.get(retold).erased == space.get(chain[-1]).erased == ("erase" in verb)
            if "revoke" in verb:
                assert space.heal().cleared == [innocent]
            assert space.audit().violations == []
