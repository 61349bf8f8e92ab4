"""Running an encoder: on ONNX Runtime if the model ships for it, and otherwise on torch."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy
import tokenizers
from numpy.typing import NDArray

from rescind_schema.extras import require
from rescind_streams.search.embedding.model_files import locate, needed, settings

_Forward = Callable[[dict[str, NDArray[Any]]], NDArray[Any]]

Head = Literal["AutoModel", "AutoModelForSequenceClassification"]

# Larger batches are no faster on a CPU, and attention's memory grows with them.
BATCH = 32
# What the BERT family was trained on; the rest of a longer text is left to keyword search.
MAX_TOKENS = 512
# No token is this long on average, so a huge text need not be tokenised whole to be cut.
MAX_CHARACTERS = 16 * MAX_TOKENS


class Network:
    def __init__(self, model: str, head: Head, max_tokens: int = MAX_TOKENS) -> None:
        self._tokenizer = tokenizers.Tokenizer.from_file(str(needed(model, "tokenizer.json")))
        self.config = settings(model, "config.json")
        self._tokenizer.enable_truncation(min(max_tokens, MAX_TOKENS))
        self._tokenizer.enable_padding(pad_id=self.config.get("pad_token_id") or 0)
        graph = locate(model, "onnx/model.onnx")
        self._forward = _on_onnx(graph) if graph else _on_torch(model, head)

    def run(
        self, inputs: Sequence[tuple[str, ...]]
    ) -> Iterator[tuple[list[int], NDArray[Any], NDArray[Any]]]:
        """For each batch of texts or pairs: positions in `inputs`, output, and attention mask."""
        cut = [tuple(_encodable(text[:MAX_CHARACTERS]) for text in texts) for texts in inputs]
        by_length = sorted(range(len(cut)), key=lambda at: sum(map(len, cut[at])))
        for start in range(0, len(cut), BATCH):
            positions = by_length[start : start + BATCH]
            batch = [cut[at] if len(cut[at]) > 1 else cut[at][0] for at in positions]
            encodings = self._tokenizer.encode_batch(batch)
            feed = {
                name: numpy.array([getattr(one, field) for one in encodings], "int64")
                for name, field in (
                    ("input_ids", "ids"),
                    ("attention_mask", "attention_mask"),
                    ("token_type_ids", "type_ids"),
                )
            }
            yield positions, self._forward(feed), feed["attention_mask"]


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _on_onnx(graph: Path) -> _Forward:
    import onnxruntime as runtime

    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    threads = os.environ.get("OMP_NUM_THREADS", "")
    options.intra_op_num_threads = int(threads) if threads.isdecimal() else 0
    # Idle workers would otherwise burn the cores that the agent's own process needs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = runtime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
    names = [one.name for one in session.get_inputs()]

    def forward(feed: dict[str, NDArray[Any]]) -> Any:
        return session.run(None, {name: feed[name] for name in names})[0]

    return forward


def _on_torch(model: str, head: Head) -> _Forward:
    require("replay", "torch", "transformers")
    import torch
    import transformers

    # transformers 5.17 marks some of DeBERTa's functions with `torch.jit.script`, which torch 2.16
    # has dropped. They run as well uncompiled.
    lent = {} if hasattr(torch.jit, "script") else {"script": lambda function: function}
    vars(torch.jit).update(lent)
    try:
        network = getattr(transformers, head).from_pretrained(model)
    finally:
        for name in lent:
            vars(torch.jit).pop(name, None)
    network = network.float().eval()
    segmented = getattr(network.config, "type_vocab_size", 0) > 1

    def forward(feed: dict[str, NDArray[Any]]) -> Any:
        tensors = {
            name: torch.from_numpy(array)
            for name, array in feed.items()
            if segmented or name != "token_type_ids"
        }
        with torch.inference_mode():
            return network(**tensors)[0].numpy()

    return forward
