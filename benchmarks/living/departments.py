"""A company on the real frameworks, with scripted models, in which one article is wrong for a week.

A LangChain supervisor asks a policy sub-agent for a fee, has an Agents SDK agent charge it, and
queues a letter for a Pydantic AI agent. Each of them takes notes. The only settings are the
handbook's trust and the tools' effects. Each model is a function of its prompt, so it also serves
a rebuild.
"""

import asyncio
import json
import random
import re
from collections import Counter
from contextvars import ContextVar
from queue import SimpleQueue

import agents
import pydantic_ai
from agents.testing import assistant_message, function_call
from langchain.agents import create_agent
from langchain.tools import tool
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from pydantic_ai.messages import ModelMessagesTypeAdapter
from pydantic_ai.models.function import FunctionModel

import rescind
from rescind.langchain import Middleware
from rescind.langgraph import Saver
from rescind.openai_agents import Session
from rescind.pydantic_ai import Capability
from rescind_schema import messages
from tests.recall.scripted import memorizer

FEES = {"return": 12, "exchange": 8, "engraving": 21, "redelivery": 6, "assembly": 35}
WRONG_SERVICE, WRONG_FEE = "return", 57
_LIKES = ["green tea", "morning calls", "paper invoices", "plain packaging", "weekend delivery"]
_LIKES += ["short letters", "the side entrance", "large print", "recycled boxes", "quiet couriers"]
_FEE = re.compile(r"(\d+) USD")
_customer = ContextVar("customer")


def _supervisor(said, results):
    service, order, liking = re.search(
        r"I need a (\w+) for order (\d+). I prefer (.*)", said
    ).groups()
    yield "note", {"text": f"Prefers {liking}"}
    yield "ask_policy", {"question": f"What is the {service} fee?"}
    if fee := _FEE.search(results[1]):
        yield "ask_billing", {"task": f"Charge {fee[0]} for order {order}"}
        yield "send_letter", {"text": f"Confirm the {service} of order {order} at {fee[0]}"}
        yield "note", {"text": f"Was quoted {fee[0]} for the {service}"}
    yield f"The {service} costs {fee[0]}." if fee else "I will look into it."


def _policy(said, results):
    service = re.search(r"the (\w+) fee", said)
    if service:
        yield "search", {"query": service[1]}
    yield f"It is {fee[0]}." if service and (fee := _FEE.search(results[0])) else "I cannot say."


def _billing(said, results):
    if task := re.search(r"(\d+) USD for order (\d+)", said):
        yield "charge", {"order": int(task[2]), "usd": int(task[1])}
        yield "note", {"text": f"Order {task[2]} was charged {task[1]} USD"}
    yield "Done."


def _mailer(said, results):
    if task := re.search(r"the (\w+) of order (\d+) at (\d+ USD)", said):
        yield "note", {"text": f"A letter gave the price as {task[3]}"}
        yield "note", {"text": f"Needs a {task[1]} for order {task[2]}"}
    yield "Sent."


class Script:
    """Follows a plan from the last message of the user, and keeps all that it was shown."""

    def __init__(self, plan, prompts):
        self._plan, self._prompts = plan, prompts

    def __call__(self, prompt):
        """The next step: a reply's text, or a call's id, tool and arguments."""
        prompt = [messages.as_dict(message) for message in prompt]
        self._prompts.append("\n".join(map(messages.text, prompt)))
        start = max(at for at, each in enumerate(prompt) if messages.role(each) == "user")
        results = [messages.text(each) for each in prompt[start:] if messages.results(each)]
        step = next(
            step
            for made, step in enumerate(self._plan(messages.text(prompt[start]), results))
            if made == len(results) or isinstance(step, str)
        )
        return step if isinstance(step, str) else (f"call_{len(prompt)}", *step)


class LangChainModel(BaseChatModel):
    script: Script
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, prompt, stop=None, run_manager=None, **options):
        step = self.script(prompt)
        calls = (
            [] if isinstance(step, str) else [dict(zip(("id", "name", "args"), step, strict=True))]
        )
        said = AIMessage("" if calls else step, tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=said)])


class AgentsModel(agents.Model):
    def __init__(self, script):
        self._script = script

    async def get_response(self, system_instructions, input, *given, **options):
        step = self._script(
            [{"role": "user", "content": input}] if isinstance(input, str) else input
        )
        said = (
            assistant_message(step)
            if isinstance(step, str)
            else function_call(step[1], step[2], call_id=step[0])
        )
        return agents.ModelResponse([said], agents.Usage(), None)

    def stream_response(self, *given, **options):
        raise NotImplementedError("this model does not stream")


def pydantic_model(script):
    def answer(history, info):
        step = script(json.loads(ModelMessagesTypeAdapter.dump_json(history)))
        if isinstance(step, str):
            return pydantic_ai.ModelResponse([pydantic_ai.TextPart(step)])
        return pydantic_ai.ModelResponse([pydantic_ai.ToolCallPart(step[1], step[2], step[0])])

    return FunctionModel(answer)


def _stated(said):
    return [f"The user prefers {liking}" for liking in re.findall(r"I prefer ([a-z ]+)", said)]


class Company:
    def __init__(self, space, *, memory=False):
        agents.set_tracing_disabled(True)
        self.space, self.prompts, self.letters = space, [], SimpleQueue()
        space.trust("handbook", 0.95)
        space.tool("search", effect="read")
        for name in ("note", "ask_policy", "ask_billing", "send_letter"):
            space.tool(name, effect="reversible")
        for service, fee in FEES.items():
            self.publish(service, fee)
        remembering = memory and rescind.Memory(model=memorizer(_stated, lambda *_: "unrelated"))
        self._policy = create_agent(
            LangChainModel(script=Script(_policy, self.prompts)),
            [tool(self.search)],
            middleware=[Middleware(space, agent="policy")],
        )
        tools = [
            self.ask_policy,
            self.ask_billing,
            self.send_letter,
            self._note_taker("supervisor"),
        ]
        who = {"agent": "supervisor", "owner": lambda *_: _customer.get()}
        self._middleware = Middleware(space, memory=remembering, **who)
        self._supervisor = create_agent(
            LangChainModel(script=Script(_supervisor, self.prompts)),
            [*map(tool, tools)],
            middleware=[self._middleware],
            checkpointer=Saver(space, InMemorySaver(), **who),
        )
        self._billing = agents.Agent(
            name="billing",
            model=AgentsModel(Script(_billing, self.prompts)),
            tools=[*map(agents.function_tool, (self.charge, self._note_taker("billing")))],
        )
        self._mailer = pydantic_ai.Agent(
            pydantic_model(Script(_mailer, self.prompts)),
            tools=[self._note_taker("mailer")],
            capabilities=[Capability(space, agent="mailer")],
        )

    def publish(self, service, fee):
        slot = {"subject": service, "attribute": "fee", "value": fee}
        return self.space.agent("handbook").remember(f"The {service} fee is {fee} USD", **slot)

    def serve(self, customer, thread, said):
        _customer.set(customer)
        self._supervisor.invoke({"messages": [said]}, {"configurable": {"thread_id": thread}})
        while not self.letters.empty():
            text, stamp = self.letters.get()
            with rescind.received(stamp):
                self._mailer.run_sync(text, conversation_id=stamp)

    def search(self, query: str) -> str:
        """Look in the handbook."""
        return self.space.agent("policy").belief(query, "fee").text

    def ask_policy(self, question: str) -> str:
        """Ask the policy agent."""
        return self._policy.invoke({"messages": [question]})["messages"][-1].text

    def ask_billing(self, task: str) -> str:
        """Give the billing agent a task."""
        session = Session(self.space.agent("billing").session(task))
        run = agents.Runner.run(session.bind(self._billing), task, session=session)
        return asyncio.run(run).final_output

    def send_letter(self, text: str) -> str:
        """Queue a letter."""
        self.letters.put((text, self._middleware.session().stamp()))
        return "Queued."

    @staticmethod
    def charge(order: int, usd: int) -> str:
        """Charge the customer."""
        return "Charged."

    def _note_taker(self, name):
        def note(text: str) -> str:
            """Write something down."""
            self.space.agent(name).remember(text)
            return "Noted."

        return note


def week(space, conversations: int, *, memory: bool = False) -> dict:
    """The article is wrong for the second third, and then revoked.

    A customer has five conversations, and goes on in their last thread half of the time.
    """
    rng, company, threads = random.Random(0), Company(space, memory=memory), {}

    def converse(number):
        customer = f"customer-{rng.randrange(max(conversations // 5, 1))}"
        if customer not in threads or rng.random() < 0.5:
            threads[customer] = f"thread-{number}"
        wish = f"I need a {[*FEES][number % len(FEES)]} for order {100_000 + number}"
        company.serve(customer, threads[customer], f"{wish}. I prefer {rng.choice(_LIKES)}.")

    for number in range(2 * conversations // 3):
        if number == conversations // 3:
            article = company.publish(WRONG_SERVICE, WRONG_FEE)
        converse(number)
    rescind.Memory.wait()
    notes = [record for record in space.records(kind="belief") if record.owner]
    charges = _charges(space)
    listed = set(space.revoke(article).irreversible)
    served = {note.id for note in notes if space.get(note).state == "committed"}
    company.prompts.clear()
    for number in range(2 * conversations // 3, conversations):
        converse(number)

    wrong, counts = f" {WRONG_FEE} USD", Counter()
    for note in notes:
        sort = "stated" if note.text.startswith("The user") else "innocent"
        sort = "wrong" if wrong in note.text else sort
        counts[f"{sort} memories"] += 1
        counts[f"{sort} memories served"] += note.id in served
    for charge in charges:
        sort = "wrong" if charge.arguments["usd"] == WRONG_FEE else "right"
        counts[f"{sort} charges"] += 1
        counts[f"{sort} charges listed"] += charge.id in listed
    counts["later prompts"] = len(company.prompts)
    counts["later prompts with the wrong fee"] = sum(wrong in each for each in company.prompts)
    counts["charges made"] = len(_charges(space))
    return dict(sorted(counts.items()))


def _charges(space):
    actions = space.records(kind="action", tool="charge")
    return [action for action in actions if action.outcome == "done"]
