"""Route each prompt to a language model, for the best answers that a budget can buy.

python services/routing.py prompts.csv routing.db 0.0003

The last is the most that a prompt may cost on average. The table stands in for the models: it has a
`prompt`, and `quality_NAME` and `cost_NAME` for each. A real router calls the chosen model, and
sends the reward and the cost once they are known.
"""

import sys
import time

import pandas as pd

import banditlab

WINDOW = 0.2  # seconds; a real one must be long enough for a user's rating to arrive


def main(path: str, store: str, budget: str) -> None:
    table = pd.read_csv(path).dropna().sample(frac=1)
    models = [name.removeprefix("cost_") for name in table.filter(regex="^cost_")]
    settings = {"text": "prompt", "reward_window": WINDOW, "budget": {"cost": float(budget)}}
    with banditlab.Service(store, models, **settings) as router:
        for number, row in enumerate(table.to_dict("records"), 1):
            made = router.decide({"prompt": row["prompt"]})
            quality, cost = row[f"quality_{made.arm}"], row[f"cost_{made.arm}"]
            router.reward(made.id, quality, outcomes={"cost": cost})
            if number % 50 == 0:  # a table comes far faster than users would
                time.sleep(WINDOW)
                router.flush()
        status = router.status()
    spent = status["spending"]["cost"]["spent"]
    print(f"It earned {status['mean_reward']:.3f} a prompt, and spent {spent:.3g}.")
    for arm in status["arms"]:
        print(f"{arm['name']} answered {arm['share']:.0%} of them.")


if __name__ == "__main__":
    main(*sys.argv[1:])
