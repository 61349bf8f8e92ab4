"""Tokens recomputed, against where in a session the revoked turn stood."""

from concurrent.futures import ThreadPoolExecutor
from statistics import correlation
from typing import Any

from rescind_services.replay.backend import Decoding
from rescind_services.replay.engine import Engine
from rescind_services.replay.model import Model

from .conversing import key, play, system, user

EXCHANGES = 30
REVOKED = (0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 28, 29)
DECODING = Decoding(max_new_tokens=10)
CITIES = ("Lisbon", "Oslo", "Quito", "Hanoi", "Perth", "Tunis", "Riga")


def measure(model: Model) -> dict[str, Any]:
    script = [system("You track parcels. Answer in one short sentence.")]
    for number in range(EXCHANGES):
        script.append(system(f"Parcel {number + 10} is in {CITIES[number % len(CITIES)]}."))
        script.append(user(f"Where is parcel {number + 10}?"))

    with Engine(model, batch=len(REVOKED)) as engine, ThreadPoolExecutor(len(REVOKED)) as pool:
        original = play(engine, "original", script, DECODING)
        length = len(model.template.prompt(original.messages))
        for exchange in REVOKED:
            engine.fork(key("original"), key(("warm", exchange)))

        def point(exchange: int) -> dict[str, Any]:
            kept, at = original.messages[: 1 + 3 * exchange], 1 + 2 * exchange
            warm = play(engine, ("warm", exchange), script[at + 1 :], DECODING, kept)
            cold = play(engine, ("cold", exchange), script[at + 1 :], DECODING, kept)
            restart = play(engine, ("restart", exchange), script[:at] + script[at + 1 :], DECODING)
            for name in ("warm", "cold", "restart"):
                engine.retain(key((name, exchange)), [])
            return {
                "revoked_exchange": exchange + 1,
                "suffix": length - len(model.template.prompt(kept)),
                "warm": warm.computed,
                "cold": cold.computed,
                "restart": restart.computed,
                "same_as_restart": warm.tokens == cold.tokens == restart.tokens[exchange:],
            }

        points = list(pool.map(point, REVOKED))

    suffixes = [point["suffix"] for point in points]
    r_squared = {
        name: correlation(suffixes, [point[name] for point in points]) ** 2
        for name in ("warm", "cold")
    }
    return {"exchanges": EXCHANGES, "tokens": length, "r_squared": r_squared, "points": points}
