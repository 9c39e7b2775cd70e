"""The bundled model's score on the test set of the IWSLT14 sample. Takes the sample's place."""

import sys

from common import record

from annotated_transformer import Translator, evaluate, load_corpus

if __name__ == "__main__":
    score = evaluate(Translator.load(), load_corpus(sys.argv[1]).test)
    rounded = {"bleu": round(score.bleu, 1), "chrf": round(score.chrf, 1)}
    record("bundled", "make bench-bundled", **score._asdict() | rounded)
