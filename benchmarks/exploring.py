"""What finds the rare prizes: `bbb-thompson` with no forced plays, and with less of it drawn."""

from recording import publish
from trials import labelled, mean_and_worst, measure

DRAWN = {"all": "All the weights", "last": "The last layers", "none": "Nothing"}

if __name__ == "__main__":
    agents = {f"bbb-thompson,retries=0,drawn={x}": label for x, label in DRAWN.items()}
    trials = measure(list(agents), ["wheel", "pocket"], range(100, 130), 10_000)
    publish("exploring.py", labelled(mean_and_worst(trials), **agents).rename_axis("What is drawn"))
