"""Route each prompt to a cheap language model or a strong one, by what its words have predicted.

python services/routing.py prompts.csv routing.db

The table stands in for the two models. It has a `prompt`, and for `mixtral` and `gpt4`, 1 if that
model answered rightly. A real router calls the chosen model, and sends the reward once it is known.
"""

import sys
import time

import pandas as pd

import banditlab

PRICES = {"mixtral": 0.0, "gpt4": 0.15}  # in right answers: what you would give up to avoid a call
WINDOW = 0.2  # seconds; a real one must be long enough for a user's rating to arrive


def main(table: str, store: str) -> None:
    with banditlab.Service(store, list(PRICES), text="prompt", reward_window=WINDOW) as router:
        for number, row in enumerate(pd.read_csv(table).sample(frac=1).to_dict("records"), 1):
            made = router.decide({"prompt": row["prompt"]})
            router.reward(made.id, row[made.arm] - PRICES[made.arm])
            if number % 50 == 0:  # a table comes far faster than users would
                time.sleep(WINDOW)
                router.flush()
        status = router.status()
    print(f"It earned {status['mean_reward']:.3f} a prompt.")
    for arm in status["arms"]:
        print(f"{arm['name']} answered {arm['share']:.0%} of them.")


if __name__ == "__main__":
    main(*sys.argv[1:])
