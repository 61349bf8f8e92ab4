"""A support desk at which one wrong observation has spread."""

from types import SimpleNamespace

from tests.chats import asks, call, model, user


def furnish(space):
    space.trust("payments-api", 0.95)
    space.tool("hold_shipment", effect="reversible")
    billing = space.agent("billing", sources=["payments-api"])
    slot = {"subject": "order/17", "attribute": "owed", "source": "payments-api"}
    settled = billing.remember("Order 17 is paid in full", value=0, **slot)
    seen = billing.observe("Order 17 was charged twice", source="payments-api")
    owed = billing.remember("Order 17 is owed 40 USD", value=40, parents=[seen], **slot)
    summary = billing.remember("Open refunds: order 17, 40 USD", kind="summary", parents=[owed])
    refund = billing.act("refund", {"order": 17, "usd": 40}, basis=[owed], run=lambda **_: "sent")
    hold = billing.act("hold_shipment", {"order": 17}, basis=[seen], run=lambda **_: "held")

    chat = space.agent("support").session("chat-42")
    chat.add({"role": "user", "content": "Is anything wrong with order 17?"})
    chat.belief("order/17", "owed")
    chat.add({"role": "assistant", "content": "You were billed twice. 40 USD is on its way."})
    note = chat.remember("Ana was promised a refund")
    planner = space.agent("planner")
    planner.remember("Cash forecast: 40 USD out", kind="summary", parents=[summary])
    billing.remember("Order 18 shipped on Monday", source="payments-api")
    return SimpleNamespace(
        settled=settled,
        seen=seen,
        owed=owed,
        summary=summary,
        refund=refund,
        hold=hold,
        chat=chat,
        note=note,
    )


def quote_a_price(space, name, price):
    """A conversation in which a tool is called, and the model passes its result on."""
    space.tool("price", effect="read")
    chat = space.agent("shop").session(name)
    chat.add(user("How much is the lamp?"))
    chat.add(asks(asked := call("price", item="lamp")))
    chat.call(asked, run=lambda item: f"It costs {price}")
    chat.add(model(f"The lamp costs {price}."))
    action, result = space.records(tool="price", session=name)
    return SimpleNamespace(chat=chat, action=action, result=result)


def sow_doubt(space, notes):
    """A secret, a memory that repeats it, and some notes whose writer had only seen it."""
    agent = space.agent("support")
    code = agent.remember("Ann's door code is 4821")
    chat = agent.session("chat-42")
    chat.add(user("I have moved to Oslo with my cat."))
    chat.get(code)
    chat.add(model("Noted."))
    return SimpleNamespace(
        code=code,
        chat=chat,
        moved=chat.remember("Has moved to Oslo with a cat"),
        retold=chat.remember("Enter with 4821"),
        notes=[chat.remember(note) for note in notes],
    )
