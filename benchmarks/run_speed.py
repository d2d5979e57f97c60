"""A whole 50,000-round Mushroom run against MABWiser's LinUCB, in turns on one core."""

from peers import MabwiserLinUCB

import banditlab

if __name__ == "__main__":
    agents = {"bbb-thompson": "bbb-thompson", "MABWiser LinUCB": MabwiserLinUCB}
    for seed in (100, 101):
        totals = banditlab.run(agents, seeds=[seed], jobs=1, progress=False).totals()
        ours, peer = totals["seconds"]
        print(totals[["agent", "seed", "regret", "seconds"]].to_string(index=False, header=False))
        print(f"ratio {peer / ours:.1f}", flush=True)
