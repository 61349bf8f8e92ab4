"""A fact that changes is superseded, not revoked. What was planned on the old one cannot be run."""

import tempfile
from datetime import UTC, datetime

import rescind

ADDRESS = {"subject": "customer/7", "attribute": "address"}


def ship(to):
    print("Shipped to", to)


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("shop")
    space.trust("account-page", 0.95)
    accounts = space.agent("accounts", sources=["account-page"])
    shipping = space.agent("shipping", sources=["account-page"])

    def plan_delivery():
        address = shipping.belief(**ADDRESS)
        return shipping.remember(f"Send to {address.value}", value=address.value, parents=[address])

    entered = accounts.observe("The form said 12 Elm Street", source="account-page")
    accounts.remember("Lives at 12 Elm Street", value="12 Elm Street", parents=[entered], **ADDRESS)
    plan = plan_delivery()
    before_the_move = datetime.now(UTC)

    moved = accounts.observe("The form said 3 Oak Lane", source="account-page")
    accounts.remember("Lives at 3 Oak Lane", value="3 Oak Lane", parents=[moved], **ADDRESS)

    try:
        shipping.act("ship", {"to": plan.value}, basis=[plan], run=ship)
    except rescind.Blocked as refusal:
        print("The old plan is blocked:", refusal.reason)
    plan = plan_delivery()
    shipping.act("ship", {"to": plan.value}, basis=[plan], run=ship)

    try:
        accounts.remember("Lives at 12 Elm", value="12 Elm Street", parents=[entered], **ADDRESS)
    except rescind.Rejected as refusal:
        print("A late retry of the old address is rejected:", refusal.reason)
    print("Known before the move:", shipping.belief(**ADDRESS, as_of=before_the_move).value)
