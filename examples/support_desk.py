"""A support desk on a plain tool loop. A test charge leads to a real refund, and is taken back."""

import json
import tempfile

import rescind


def model(messages):
    """A script in place of a model. A real one takes the same messages and returns one."""
    last = messages[-1]
    if last["role"] == "user":
        return tool_call("recall", query="order 17")
    if "is owed" in last["content"]:
        return tool_call("refund", order=17, usd=40)
    if last["content"] == "refunded":
        return {"role": "assistant", "content": "You were charged twice. I have refunded 40 USD."}
    return {"role": "assistant", "content": "I can find nothing wrong with order 17."}


def tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{name}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def refund(order, usd):
    print(f"Bank: {usd} USD sent for order {order}")
    return "refunded"


def answer(chat, question):
    tools = {"recall": chat.recall, "refund": refund}
    chat.add({"role": "user", "content": question})
    while True:
        message = model(chat.messages())
        chat.add(message)
        if not message.get("tool_calls"):
            return message["content"]
        for call in message["tool_calls"]:
            try:
                chat.call(call, run=tools[call["function"]["name"]])
            except rescind.Blocked as refusal:
                chat.add({"role": "tool", "tool_call_id": call["id"], "content": str(refusal)})


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("support")
    space.trust("payments-api", 0.95)
    space.tool("recall", effect="read")

    billing = space.agent("billing", sources=["payments-api"])
    seen = billing.observe("Order 17 was charged twice", source="payments-api")
    billing.remember("Order 17 is owed 40 USD", parents=[seen])

    chat = space.agent("support").session("chat-42", owner="customer/7")
    print("Agent:", answer(chat, "Is anything wrong with order 17?"))

    repair = space.revoke(seen, note="The second charge was a test", by="dana")
    for record in map(space.get, repair.revoked):
        print("Revoked:", record.text)
    for action in map(space.get, repair.irreversible):
        print("Already happened:", action.text)

    chat.rebuild(model)
    print("Agent, rebuilt:", chat.messages()[-1]["content"])
