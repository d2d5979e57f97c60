"""What finds the rare prizes: `bbb-thompson` with no forced plays, and with less of it drawn."""

from trials import mean_and_worst, measure, print_table

ALONE = "bbb-thompson,retries=0"

if __name__ == "__main__":
    agents = [ALONE, f"{ALONE},drawn=last", f"{ALONE},drawn=none"]
    print_table(mean_and_worst(measure(agents, ["wheel", "pocket"], range(100, 130), 10_000)))
