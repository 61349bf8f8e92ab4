"""A customer asks to be forgotten. Her records go, with all that was made from them."""

import tempfile

import rescind

with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("clinic")
    desk = space.agent("desk")

    chat = desk.session("call-1", owner="ana")
    chat.add({"role": "user", "content": "I have coeliac disease."})
    chat.add({"role": "assistant", "content": "Noted: nothing with gluten."})
    diet = chat.remember("Ana has coeliac disease")
    # This one does not name her, so no search for her name would find it.
    space.agent("kitchen").remember("Room 4: gluten-free meals", kind="summary", parents=[diet])
    desk.remember("Ben prefers mornings", owner="ben")

    for record in map(space.get, space.erase(owner="ana", dry_run=True).erased):
        print(f"Would erase ({record.kind}):", record.text)

    receipt = space.erase(owner="ana")
    print("Erased:", len(receipt.erased))
    print("Left:", [record.text for record in space.records() if not record.erased])
    print("The log verifies:", space.audit().ok)
    for copy in receipt.remains:
        print("Out of reach:", copy)
