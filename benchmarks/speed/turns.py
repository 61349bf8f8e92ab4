"""What a LangChain turn costs with `Middleware` and `Saver`, against the SQLite checkpointer alone.

The two agents take each turn one after the other, with a model that answers at once. Times are CPU
time, of all threads.
"""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.sqlite import SqliteSaver

import rescind
from benchmarks.speed.measure import Finding
from rescind.langchain import Middleware
from rescind.langgraph import Saver

QUESTION = "Could you tell me where order {} is, and when it will arrive?"
ANSWER = "It left our warehouse this morning, and should be with you within two working days."
_AGAINST = "its SQLite checkpointer alone"


def _cost(agent, thread: str, turn: int) -> float:
    start = time.process_time()
    agent.invoke({"messages": [QUESTION.format(turn)]}, {"configurable": {"thread_id": thread}})
    return time.process_time() - start


def _mean_ms(agents: list, threads: list[str], turns: range) -> list[float]:
    costs = [[_cost(a, thread, turn) for a in agents] for thread in threads for turn in turns]
    return [1e3 * sum(each) / len(costs) for each in zip(*costs, strict=True)]


def langchain_turns(folder: Path, scale: float) -> Iterator[Finding]:
    os.environ["LANGSMITH_TRACING"] = "false"
    with ExitStack() as stack:
        space = stack.enter_context(rescind.open(folder)).space("bench")
        model = GenericFakeChatModel(messages=repeat(ANSWER))
        alone, inner = (stack.enter_context(SqliteSaver.from_conn_string(folder / n)) for n in "ab")
        agents = [
            create_agent(model, middleware=[Middleware(space)], checkpointer=Saver(space, inner)),
            create_agent(model, checkpointer=alone),
        ]
        _mean_ms(agents, ["warm-up"], range(2))
        gc.collect()
        gc.freeze()
        threads = [f"short-{number}" for number in range(max(int(30 * scale), 1))]
        ours, theirs = _mean_ms(agents, threads, range(20))
        yield Finding(
            "a LangChain turn, in the first 20", ours, _AGAINST, theirs, "ms", at_most=1.3
        )
        last = max(int(300 * scale), 20)
        ours, theirs = _mean_ms(agents, ["long"], range(last))
        yield Finding(f"a LangChain turn, in the first {last}", ours, _AGAINST, theirs, "ms")
