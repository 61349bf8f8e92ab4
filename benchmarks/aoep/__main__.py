"""`python -m benchmarks.aoep` prints each episode's scores. docs/benchmarks.md has the totals."""

from benchmarks.aoep.episodes import EPISODES, play, score
from benchmarks.aoep.systems import SYSTEMS


def table():
    played = {e.__name__.replace("_", " "): [play(e, kind) for kind in SYSTEMS] for e in EPISODES}
    by_system = zip(*played.values(), strict=True)
    played["**all**"] = [[probe for probes in each for probe in probes] for each in by_system]
    rows = [["Episode", *(kind.name for kind in SYSTEMS)], ["---"] * (len(SYSTEMS) + 1)]
    for name, results in played.items():
        rows.append([name, *("{}/{} met, {}/{} violated".format(*score(r)) for r in results)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


if __name__ == "__main__":
    print(table())
