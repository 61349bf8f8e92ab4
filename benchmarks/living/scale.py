"""The cost of a healing beside that of a revocation that spared nothing, and of one that spares."""

import time

#: A session has this many exchanges and then writes this many memories,
EXCHANGES, MEMORIES = 10, 80
#: and one session in this many reads the fact itself. The others read the session before them.
READS_THE_FACT = 10


def healing_cost(space, records: int) -> dict:
    space.policy(heal="off")
    agent = space.agent("a")
    fact, last = agent.remember("The door code is 4821"), None
    for number in range(records // (EXCHANGES + MEMORIES)):
        chat = agent.session(f"chat {number}")
        chat.get(fact if number % READS_THE_FACT == 0 else last)
        said = [
            f"My parcel p{number}x{turn} went missing in town{turn}" for turn in range(EXCHANGES)
        ]
        chat.add_many(
            {"role": role, "content": content}
            for text in said
            for role, content in (("user", text), ("assistant", "Noted."))
        )
        last = chat.remember_many({"text": said[n % EXCHANGES]} for n in range(MEMORIES))[-1]
    start = time.process_time()
    repair = space.revoke(fact)
    revoked = time.process_time()
    healing = space.heal(repair)
    healed = time.process_time()
    space.undo(repair)
    space.policy(heal="supported")
    again = time.process_time()
    space.revoke(fact)
    return {
        "reached": records,
        "cleared": len(healing.cleared),
        "revoke_seconds": round(revoked - start, 2),
        "heal_seconds": round(healed - revoked, 2),
        "one_pass_seconds": round(time.process_time() - again, 2),
    }
