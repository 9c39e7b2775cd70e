"""Beam-5 decoding beside Hugging Face `generate` and CTranslate2, all in float32.

The weights are random and the end mark is forbidden, so that each engine does the same 32 steps.
"""

import json
import tempfile
from pathlib import Path

import ctranslate2
import torch
import transformers
from common import median_seconds, record

from annotated_transformer import Translator, beam_search, make_model
from annotated_transformer.data.tokenizers import END, PAD, START, CharTokenizer
from annotated_transformer.translation.export import export_ctranslate2

VOCAB, SENTENCES, LENGTH, BEAM = 8000, 32, 32, 5

if __name__ == "__main__":
    torch.manual_seed(0)
    src = torch.randint(4, VOCAB, (SENTENCES, LENGTH))
    src[:, -1] = END
    model = make_model(VOCAB, VOCAB, 3, 256, 1024, 4, tie_embeddings=True).eval()
    sizes = {"layers": 3, "ffn_dim": 1024, "attention_heads": 4}
    marian = transformers.MarianMTModel(
        transformers.MarianConfig(
            vocab_size=VOCAB,
            d_model=256,
            activation_function="relu",
            scale_embedding=True,
            pad_token_id=PAD,
            decoder_start_token_id=START,
            eos_token_id=END,
            forced_eos_token_id=None,
            **{f"{side}_{name}": n for side in ("encoder", "decoder") for name, n in sizes.items()},
        )
    ).eval()
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = CharTokenizer(json.dumps([chr(0x4E00 + i) for i in range(VOCAB - 4)]).encode())
        export_ctranslate2(Translator(model, tokenizer), Path(folder) / "model")
        engine = ctranslate2.Translator(
            f"{folder}/model", compute_type="float32", intra_threads=torch.get_num_threads()
        )
    tokens = [[str(i) for i in row[:-1]] for row in src.tolist()]
    work = {
        "ours": lambda: len(
            beam_search(
                model,
                src,
                (src != PAD)[:, None],
                LENGTH + 1,
                START,
                END,
                beam=BEAM,
                forbidden=[END],
            )[0].tokens
        ),
        "Hugging Face generate": lambda: (
            marian.generate(
                src,
                attention_mask=src != PAD,
                num_beams=BEAM,
                min_new_tokens=LENGTH,
                max_new_tokens=LENGTH,
            ).size(1)
            - 1
        ),
        "CTranslate2": lambda: len(
            engine.translate_batch(
                tokens, beam_size=BEAM, min_decoding_length=LENGTH, max_decoding_length=LENGTH
            )[0].hypotheses[0]
        ),
    }
    assert all(run() == LENGTH for run in work.values())
    record(
        "decoding",
        "make bench",
        seed=0,
        versions=f"transformers {transformers.__version__}, CTranslate2 {ctranslate2.__version__}",
        sentences_per_second={
            name: round(SENTENCES / s, 1) for name, s in median_seconds(work, 15).items()
        },
    )
