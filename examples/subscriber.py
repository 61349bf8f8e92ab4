"""A service that keeps copies of memories follows the changes, and drops what is withheld."""

import tempfile

import rescind


def catch_up(ledger, cache):
    """Without `timeout` this goes on for ever. A message may come twice, so it must be harmless."""
    with ledger.subscribe("changes", group="help-pages", timeout=0.1) as changes:
        for change in changes:
            for record_id in change.ids if change.type in ("withheld", "suspended") else ():
                if (page := cache.pop(record_id, None)) is not None:
                    print("Unpublished:", page)


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("help")
    writer = space.agent("writer")
    policy = writer.remember("Returns are free for 90 days")
    answer = writer.remember("Yes, you have three months", kind="summary", parents=[policy])
    hours = writer.remember("We answer from nine to five")
    cache = {record.id: record.text for record in (policy, answer, hours)}

    space.revoke(policy, note="That was a draft")
    catch_up(ledger, cache)
    print("Still published:", list(cache.values()))
