"""DPO and GRPO on sums, beside as much time on more supervised steps, over five seeds."""

import time

from common import chapter, record

from annotated_transformer.book.helpers import processor

book = chapter("07_gpt/13_preferences")
WRITERS = {"more of the same text": book.somebodys_answer, "right answers only": book.right_answer}


def one_seed(seed):
    def row(model, steps, seconds):
        return {"steps": steps, "seconds": round(seconds, 1), **book.score(model)}

    base = book.pretrained(seed)
    found, began = {"the base model": row(base, 0, 0)}, time.perf_counter()
    judged = book.comparisons(base)
    model, _ = book.tuned(base, book.preferring(judged, base), book.STEPS)
    found["DPO"] = row(model, book.STEPS, time.perf_counter() - began)
    model, budget = book.tuned(base, book.earning(book.is_right), book.STEPS)
    found["GRPO"] = row(model, book.STEPS, budget)
    for name, writer in WRITERS.items():
        steps = round(100 * budget / book.tuned(base, book.imitating(writer), 100)[1])
        model, seconds = book.tuned(base, book.imitating(writer), steps)
        found[name] = row(model, steps, seconds)
    return found


if __name__ == "__main__":
    seeds = [one_seed(seed) for seed in range(5)]
    methods = {name: [found[name] for found in seeds] for name in seeds[0]}
    record("rewards", "make bench-rewards", processor=processor(), methods=methods)
