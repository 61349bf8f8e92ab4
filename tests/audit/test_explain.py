from tests.chats import asks, call, model, user

AXES = ["authority", "scope", "mutability", "provenance", "recoverability", "actionability"]


def test_a_record_has_six_axes_that_follow_its_fate(cli, space):
    agent = space.agent("clerk")
    seen = agent.observe("charged twice", owner="ann", readers=["finance", "clerk"])
    owed = agent.remember("owed 40", parents=[seen], scope={"task": "refunds"})

    def axes():
        return cli("show", owed.id, "--json")["axes"]

    assert list(axes()) == AXES
    assert all(axis in cli("show", owed.id) for axis in AXES)
    assert axes()["scope"]["owner"] == "ann"
    assert axes()["actionability"]["gate"] == "immature"
    space.confirm(owed, note="checked the statement", by="dana")
    head = space.audit().head
    assert axes()["actionability"]["gate"] == "open"
    assert space.audit().head == head
    paid = agent.act("pay", basis=[owed], context={"task": "refunds"}, run=lambda: "paid")
    assert space.explain(seen).axes["recoverability"]["descendants"] == 2
    assert axes()["recoverability"]["irreversible"] == [paid.id]
    assert "checked the statement" in cli("show", owed.id)
    space.erase(seen)
    assert (axes()["actionability"]["gate"], axes()["mutability"]["may_become"]) == ("revoked", [])
    assert "checked the statement" not in cli("show", owed.id)


def test_why_is_what_the_agent_had_then_whatever_came_later(cli, space):
    agent = space.agent("clerk")
    owed = agent.remember("order 17 is owed 40")
    grant = space.grant("pay", by="dana")
    chat = agent.session("chat")
    earlier = chat.add_many([user("hello"), model("hi"), user("where is my money?")])
    chat.recall("order 17")
    asking = chat.add(asks(pay := call("pay", order=17)))
    action = chat.call(pay, run=lambda order: "paid").parents[0]
    chat.add(user("thanks"))
    chat.get(agent.remember("read afterwards"))
    space.revoke(owed)
    chat.rebuild(lambda messages: model("nothing is owed"))

    account = space.explain(action)

    assert [(ground.role, ground.record.id) for ground in account.why] == [
        ("basis", owed.id),
        ("asked", asking.id),
        *(("given", turn.id) for turn in reversed(earlier)),
    ]
    assert (account.why[0].held_then, account.why[0].record.state) == (True, "revoked")
    assert account.grant.id == grant.id
    shown = cli("show", action)
    assert all(text in shown for text in ("where is my money?", "believed", "from dana"))
