"""DPO and GRPO on sums, compared with supervised training for the same time, over five seeds."""

import time

from common import chapter, record

from annotated_transformer.book.helpers import processor

book = chapter("07_gpt/13_preferences")
ANSWER_FUNCTIONS = {
    "more of the same text": book.somebodys_answer,
    "right answers only": book.right_answer,
}


def run_seed(seed):
    def row(model, steps, seconds):
        return {"steps": steps, "seconds": round(seconds, 1), **book.score(model)}

    base = book.pretrained(seed)
    results, start = {"the base model": row(base, 0, 0)}, time.perf_counter()
    preference_pairs = book.comparisons(base)
    model, _ = book.tuned(base, book.preferring(preference_pairs, base), book.STEPS)
    results["DPO"] = row(model, book.STEPS, time.perf_counter() - start)
    model, budget = book.tuned(base, book.earning(book.is_right), book.STEPS)
    results["GRPO"] = row(model, book.STEPS, budget)
    for name, answer_function in ANSWER_FUNCTIONS.items():
        steps = round(100 * budget / book.tuned(base, book.imitating(answer_function), 100)[1])
        model, seconds = book.tuned(base, book.imitating(answer_function), steps)
        results[name] = row(model, steps, seconds)
    return results


if __name__ == "__main__":
    seeds = [run_seed(seed) for seed in range(5)]
    methods = {name: [results[name] for results in seeds] for name in seeds[0]}
    record("rewards", "make bench-rewards", processor=processor(), methods=methods)
