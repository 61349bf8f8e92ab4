"""Two processes talk over A2A. A stamp in the message's metadata lets a revocation follow."""

import asyncio
import multiprocessing
import socket

import uvicorn
from a2a.client import create_client, minimal_agent_card
from a2a.helpers import new_text_message
from a2a.server import agent_execution, request_handlers, routes, tasks
from a2a.types import Role, SendMessageRequest
from starlette.applications import Starlette

import rescind


class Billing(agent_execution.AgentExecutor):
    async def execute(self, context, event_queue):
        billing = rescind.open("memory").space("shop").agent("billing")
        with rescind.received(context.message.metadata["rescind/stamp"]):
            job = billing.session(context.context_id)
            task = job.add({"role": "user", "content": context.get_user_input()})
        job.act("charge", {"usd": int(task.text.split()[1])}, run=lambda usd: "charged")
        await event_queue.enqueue_event(new_text_message("Charged"))

    async def cancel(self, context, event_queue):
        raise NotImplementedError("a charge cannot be cancelled")


def serve(listener, card):
    handler = request_handlers.DefaultRequestHandler(Billing(), tasks.InMemoryTaskStore(), card)
    app = Starlette(routes=routes.create_jsonrpc_routes(handler, "/"))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


async def delegate(card, text, stamp):
    message = new_text_message(text, role=Role.ROLE_USER)
    message.metadata["rescind/stamp"] = stamp
    async with await create_client(card) as client:
        return [reply async for reply in client.send_message(SendMessageRequest(message=message))]


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    card = minimal_agent_card(f"http://127.0.0.1:{listener.getsockname()[1]}/", ["JSONRPC"])
    multiprocessing.Process(target=serve, args=(listener, card), daemon=True).start()

    space = rescind.open("memory").space("shop")
    space.trust("handbook", 0.95)
    fee = space.agent("handbook").remember("A late return costs 50 USD")
    chat = space.agent("supervisor").session("chat-42")
    chat.recall("late return")
    asyncio.run(delegate(card, "Charge 50 USD", chat.stamp()))
    for action in map(space.get, space.revoke(fee).irreversible):
        print(f"Already happened: {action.text}, by {action.agent}")
