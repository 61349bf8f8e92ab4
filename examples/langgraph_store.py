"""A LangGraph graph with Rescind as its store. The nodes know nothing of lineage."""

import os
import tempfile
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.store.base import BaseStore

import rescind
from rescind.langgraph import Store

os.environ["LANGSMITH_TRACING"] = "false"


class Trip(TypedDict):
    city: str


def plan(state: Trip, *, store: BaseStore):
    notes = store.search(("users", "ana"), query="food")
    diet = notes[0].value["text"] if notes else "ask about allergies first"
    store.put(("plans",), state["city"], {"text": f"Dinner in {state['city']}: {diet}"})


with tempfile.TemporaryDirectory() as folder, rescind.open(folder) as ledger:
    space = ledger.space("travel")
    store = Store(space)  # in place of InMemoryStore()
    graph = StateGraph(Trip).add_node(plan).add_edge(START, "plan").compile(store=store)

    store.put(("users", "ana"), "diet", {"text": "any food is fine"})
    graph.invoke({"city": "Porto"}, {"configurable": {"thread_id": "trip-1"}})
    print("Planned:", store.get(("plans",), "Porto").value["text"])

    repair = space.revoke(store.record(("users", "ana"), "diet"), note="That was another Ana")
    print("Tainted threads:", repair.sessions)
    print("The plan is now:", store.get(("plans",), "Porto"))

    graph.invoke({"city": "Porto"}, {"configurable": {"thread_id": "trip-2"}})
    print("Planned again:", store.get(("plans",), "Porto").value["text"])
