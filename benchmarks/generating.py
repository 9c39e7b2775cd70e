"""Greedy generation from real weights in float32, compared with transformers, end to end."""

from unittest.mock import patch

import torch
from common import median_seconds, record
from transformers import AutoModelForCausalLM, AutoTokenizer, __version__

from annotated_transformer import load_pretrained

MODELS = ["distilbert/distilgpt2", "openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
PROMPT, TOKENS = "The night train left Vienna at ten, and by the next morning", 64


def measure(name):
    lm, tokenizer = load_pretrained(name), AutoTokenizer.from_pretrained(name)
    peer = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    def ours():
        return "".join(lm.generate(PROMPT, TOKENS, temperature=0))

    def with_plain_linear():
        with patch.object(torch, "get_num_threads", lambda: 1):  # torch itself keeps its threads
            return ours()

    def their_tokens():
        prompt = tokenizer(PROMPT, return_tensors="pt")
        return peer.generate(**prompt, max_new_tokens=TOKENS, do_sample=False)[
            0, prompt.input_ids.size(1) :
        ]

    def theirs():
        return tokenizer.decode(
            their_tokens(), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    assert ours() == theirs()
    generated, seconds = (
        len(their_tokens()),
        median_seconds({"ours": ours, "plain": with_plain_linear, "transformers": theirs}, 5),
    )
    return {
        "tokens": generated,
        **{who: round(generated / time, 1) for who, time in seconds.items()},
    }


if __name__ == "__main__":
    record(
        "generating",
        "make bench-generating",
        transformers=__version__,
        tokens_per_second={name: measure(name) for name in MODELS},
    )
