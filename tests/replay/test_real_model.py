"""The headline claims, on a model that really does remember."""

import json

import pytest
import torch
from click.testing import CliRunner
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.forgetting.conversing import system, user
from rescind_services.cli import main
from rescind_services.replay import Decoding, Worker
from rescind_services.replay.backend import SessionKey
from rescind_services.replay.engine import Engine

pytestmark = pytest.mark.model

NEW_TOKENS = 14


def talk(worker, space, name, memory=None):
    chat = space.agent("assistant").session(name)
    model = worker.model_for(space, chat)
    chat.add(system("You are Mia's assistant. Answer in one short sentence."))
    for question in ("Good morning.", "What is Mia's door code?"):
        chat.add(user(question))
        chat.add(model(chat.window()))
        if memory and len(chat.messages()) == 3:
            chat.add(system(memory.text), parents=[memory])
    return chat


@pytest.mark.parametrize("mode", ["exact", "drafted"])
def test_a_rebuilt_session_has_the_tokens_of_its_twin(ledger, space, smol, mode):
    secret = space.agent("assistant").remember("Mia's door code is 4821.")
    with Worker(ledger, Engine(smol, mode), Decoding(NEW_TOKENS)) as worker:
        chat = talk(worker, space, "chat", secret)
        assert "4821" in chat.messages()[-1]["content"]
        space.revoke(secret)
        worker.repair(space)
        twin = talk(worker, space, "twin")
        assert chat.messages() == twin.messages()
        assert "4821" not in str(chat.messages())
        ours, theirs = (worker.backend.cache(SessionKey(space.name, c.id)) for c in (chat, twin))
        assert ours.tokens == theirs.tokens
        if mode == "exact":
            assert all(map(torch.equal, ours.buffers(), theirs.buffers()))

    tokenizer = AutoTokenizer.from_pretrained(smol.name)
    *asked, answer = chat.messages()
    prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_tensors="pt")
    stock = AutoModelForCausalLM.from_pretrained(smol.name, dtype=torch.float32)
    tokens = stock.generate(**prompt, max_new_tokens=NEW_TOKENS, do_sample=False)
    spoken = tokens[0, prompt["input_ids"].shape[1] :]
    assert tokenizer.decode(spoken, skip_special_tokens=True) == answer["content"]


def test_a_real_agents_transcript_is_rebuilt(address, ledger, data, tmp_path):
    def rescind(*arguments):
        command = [*map(str, arguments), "--ledger", address["where"], "--json"]
        result = CliRunner().invoke(main, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    with data("tau-bench/airline.jsonl").open() as runs:
        run = next(run for run in map(json.loads, runs) if run["id"] == "task0-trial0")
    (tmp_path / "run.json").write_text(json.dumps(run))
    rescind("import", tmp_path / "run.json", "--read-tools", "get_*", "--failed-prefix", "Error")
    chat = ledger.space().session(run["id"])
    turns = chat.turns()
    first_result = next(turn for turn in turns if turn.message["role"] == "tool")
    assert rescind("revoke", first_result.id)["sessions"] == [run["id"]]

    [outcome] = rescind("replay", "--max-new-tokens", 8)
    rebuilt, position = chat.messages(), turns.index(first_result)
    assert outcome["certificate"]["first_tainted_turn"] == position
    assert rebuilt[:position] == run["messages"][:position]
    assert "975 Sunset Drive" in first_result.text and "Sunset" not in str(rebuilt)
    said = [[m for m in each if m["role"] == "user"] for each in (rebuilt, run["messages"])]
    assert said[0] == said[1]
    assert all(m["content"] for m in rebuilt[position:] if m["role"] == "assistant")
