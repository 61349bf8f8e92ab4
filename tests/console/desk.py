"""A support desk at which one wrong observation has spread."""

from types import SimpleNamespace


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
