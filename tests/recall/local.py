"""A transformers model as a chat model."""

import pytest


def local_model(name, max_tokens=96):
    transformers = pytest.importorskip("transformers")
    continues = not transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    head = transformers.AutoModelForCausalLM if continues else transformers.AutoModelForSeq2SeqLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    network = head.from_pretrained(name, dtype="float32")

    def model(messages):
        if continues:
            prompt = tokenizer.apply_chat_template(
                messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
            )
        else:
            prompt = tokenizer("\n\n".join(m["content"] for m in messages), return_tensors="pt")
        (tokens,) = network.generate(**prompt, max_new_tokens=max_tokens, do_sample=False)
        reply = tokens[prompt["input_ids"].shape[1] if continues else 0 :]
        return {"role": "assistant", "content": tokenizer.decode(reply, skip_special_tokens=True)}

    return model
