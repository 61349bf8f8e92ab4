"""A service that publishes memories follows the changes, and so keeps an exact copy."""

import tempfile

import rescind


def catch_up(ledger, live, suspended):
    """Without `timeout` this goes on for ever. A message may come twice, so it must be harmless."""
    with ledger.subscribe("changes", group="help-pages", timeout=0.1) as changes:
        for change in changes:
            match change.type:
                case "committed" | "restored":
                    live.update(change.ids)
                case "withheld":
                    live.difference_update(change.ids)
                case "suspended":
                    suspended.update(change.ids)
                case "resumed":
                    suspended.difference_update(change.ids)
    return [record.text for record in writer.get_many(sorted(live - suspended))]


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space, live, suspended = ledger.space("help"), set(), set()
    writer = space.agent("writer")
    policy = writer.remember("Returns are free for 90 days")
    writer.remember("Yes, you have three months", kind="summary", parents=[policy])
    writer.remember("We answer from nine to five")

    repair = space.revoke(policy, note="That was a draft")
    print("Still published:", catch_up(ledger, live, suspended))
    space.undo(repair, note="It was final after all")
    print("Published after the undoing:", len(catch_up(ledger, live, suspended)))
