import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import TOY

from annotated_transformer import InputError, Translator
from annotated_transformer.translation.attention_maps import attention_maps

TEXT, OTHER = "Der Hund schläft.", "Die alte Katze sieht den Koch."


@pytest.mark.parametrize(
    "other_work", [attention_maps, lambda model, text: model.translate([text])]
)
def test_another_thread_leaves_no_weights_in_the_maps(other_work):
    translator, first = Translator.load(TOY), threading.get_ident()
    expected = attention_maps(translator, TEXT).weights

    def interrupt(module, *_):  # between computing the weights and collecting them
        if module.recording and threading.get_ident() == first:
            pool.submit(other_work, translator, OTHER).result()

    translator.model.encoder.layers[0].self_attn.register_forward_hook(interrupt)
    with ThreadPoolExecutor(1) as pool:
        torch.testing.assert_close(attention_maps(translator, TEXT).weights, expected)


@pytest.mark.parametrize("text", ["", " \n", "\u200b", "🙂"])
def test_a_text_without_words_is_refused(text):
    with pytest.raises(InputError, match="0 tokens"):
        attention_maps(Translator.load(), text)
