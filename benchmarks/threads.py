"""What a long thread costs with Middleware and Saver: `python -m benchmarks.threads [TURNS]`.

Two LangChain agents take each turn one after the other, with a model that answers at once. One has
the SQLite checkpointer alone, and the other has Middleware, and Saver around that checkpointer.
"""

import os
import sqlite3
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from itertools import repeat
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.sqlite import SqliteSaver

import rescind
from rescind.langchain import Middleware
from rescind.langgraph import Saver

CLOCKS = {"CPU": time.process_time, "wall": time.perf_counter}
QUESTION = "Could you tell me where order {} is, and when it will arrive?"
ANSWER = "It left our warehouse this morning, and should be with you within two working days."
TARGET = 3


def cost(agent, thread: str, turn: int) -> dict[str, float]:
    """The seconds that one turn takes, by each clock."""
    start = {name: clock() for name, clock in CLOCKS.items()}
    agent.invoke({"messages": [QUESTION.format(turn)]}, {"configurable": {"thread_id": thread}})
    return {name: clock() - start[name] for name, clock in CLOCKS.items()}


def stored_bytes(file: Path) -> int:
    """The size of a SQLite database, with what is still in its write-ahead log."""
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(query).fetchone()[0]


def main(turns: int, folder: Path, stack: ExitStack) -> None:
    """Print a row for each stretch of turns, the first of them short."""
    space = stack.enter_context(rescind.open(folder)).space("bench")
    model = GenericFakeChatModel(messages=repeat(ANSWER))
    alone, inner = (stack.enter_context(SqliteSaver.from_conn_string(folder / n)) for n in "ab")
    agents = [
        create_agent(model, checkpointer=alone),
        create_agent(model, middleware=[Middleware(space)], checkpointer=Saver(space, inner)),
    ]
    for agent in agents:
        cost(agent, "warm-up", 0)
    print(f"| Turns | Alone, CPU ms | Ratio, CPU | Ratio, wall | Ledger bytes a turn | <{TARGET} |")
    first = 0
    for last in (turns // 50, turns // 10, turns // 2, turns):
        size = stored_bytes(folder / "bench.rescind")
        costs = [[cost(agent, "long", turn) for agent in agents] for turn in range(first, last)]
        plain, ours = (
            {c: sum(t[c] for t in each) for c in CLOCKS} for each in zip(*costs, strict=True)
        )
        ratios = [ours[clock] / plain[clock] for clock in CLOCKS]
        grown = (stored_bytes(folder / "bench.rescind") - size) / len(costs)
        print(
            f"| {first + 1} to {last} | {1000 * plain['CPU'] / len(costs):.1f} | {ratios[0]:.2f} "
            f"| {ratios[1]:.2f} | {grown:,.0f} | {'met' if max(ratios) < TARGET else 'missed'} |",
            flush=True,
        )
        first = last


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING"] = "false"
    with tempfile.TemporaryDirectory(prefix="rescind-bench-") as name, ExitStack() as opened:
        main(max(int(sys.argv[1]), 50) if sys.argv[1:] else 1000, Path(name), opened)
