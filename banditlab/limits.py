"""Bounds that the packages share. It imports nothing, so `--help` can read them."""

CHECKPOINT_SECONDS = 10.0  # by default, the least time between checkpoints

# The largest problems that banditlab takes on. Past them, memory and time would run away.
MOST_ARMS = 1000
MOST_FEATURES = 4096
MOST_NUMBERS = 2**22  # in an observation that is not flattened
MOST_LOG_CELLS = 200_000_000  # rows × arms, to evaluate
MOST_RUNS = 100_000  # in one experiment
LARGEST_SEED = 2**63 - 1
MOST_STEPS = 100_000_000
LARGEST = 1e30  # for a feature or a reward; beyond it, differences and squares overflow
MOST_WEIGHT = 1e9  # of a round
MOST_OUTCOMES = 20  # named ones, beside the reward
MOST_NESTING = 32  # levels of objects and lists in a record
