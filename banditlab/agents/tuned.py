"""The numbers that were chosen by experiment and are not options. One set serves every problem.

docs/methods.md has the equations that they appear in.
"""

# When to learn

ROUNDS_FOR_A_WAIT, LONGEST_WAIT = 100, 128
"""One round may wait to be learned for every so many that are known, up to a limit."""
SETTLED_AFTER = 4096
"""From this round on, the features keep their scale."""
EARLY_GROWTH, LATE_GROWTH = 0.35, 0.8
"""A refit is due when the rounds have grown by this share: before then, and after."""
FEWEST_TO_REST, RESTING_ERROR = 1000, 0.15
"""Refits and training rest while the squared error is under this share of what it used to be."""
FEWEST_TO_PRETRAIN, MOST_HELD_OUT = 250, 5000
"""The rounds in a batch that is trained to an early stop, and of those that decide the stop."""

# The wide path, and the last layers

RADIAL_UNITS, ACTIVE_UNITS = 48, 16
"""There are so many times √arms, since more arms divide the contexts more finely."""
RADIAL_SHARE = 0.5
"""Their part of the prior variance, at the start."""
GUESS_COUNT, POOLED_COUNT, POOLED_NOISE_COUNT = 0.5, 0.5, 3.0
"""Pseudo-counts: of the first guess in a pooled prior variance, of that in an arm's own for each
other arm, and of the pooled noise in an arm's own."""
LEAST_ARM_NOISE = 0.02
"""Of the pooled noise."""
LEAST_LEVERAGE = 0.05
"""Rounds with less are sampled, for narrowing a covariance."""

# The network

START_BOUND, POINT_START_LAST, BAYES_START_LAST = 1.5, 0.1, 1.0
"""Weights start within ± the bound / √inputs, and in the last layer within a share of that."""
CURVATURE_PERIOD, CURVATURE_RATE = 4, 0.02
"""The curvature is measured once in so many minibatches, and averaged at this rate."""
NETWORK_DRAWS = 6
"""They estimate the variance of a network that has no closed form for it."""
FOR_OWN_NETWORKS = {"learning_rate": 3e-3, "anchor": 0.03, "temperature": 0.0007, "priority": 0.3}
"""These options' defaults, where a user gives the network."""
WIDEST_HEAD = 512
"""The most inputs of a user's last layer that a layer with full covariance replaces."""

# Looking for rare prizes

PRIZE_VARIANCE = 30.0
"""What a prize could add to an arm's variance, over that of the rewards seen so far."""
REACH, FEWEST_SHARERS = 2.5, 4
"""The rarest prize to look for comes once in REACH × √rounds / arms plays."""
SHARE_ANYWHERE = 0.45
"""Of an arm's plays, the share that counts in every context. The rest count where they were."""
SATURATION = 0.5
"""Where the network has this share of its usual variance, it allows half of a prize's."""

# The blend

GATE_RECENCY, GATE_HEAD_START = 4, 25
"""Round t counts as (t + head start) ** recency in the members' shares."""
DISAGREEMENT = 1.5
"""`predict` adds this × a member's share × its squared gap from the base, to the variance."""
LEAST_SHARE = 0.01
"""A member with less is not asked."""
SHRINKAGE = 0.08
"""Drawn log odds are divided by √(1 + this × variance), or hopeless arms would win by width."""
SOFTMAX_LEARNING_RATE, SOFTMAX_ANCHOR = 3e-3, 0.03
SOFTMAX_UPDATES, SOFTMAX_PRIORITY = 1.5, 0.5
"""These two multiply the agent's options."""
TREES, TREE_GROWTH = 35, 0.2
"""For each arm. They are grown again when its rounds have increased by this share."""
TREE_SETTINGS = {"learning_rate": 0.2, "num_leaves": 14, "lambda_l2": 0.4, "feature_fraction": 0.6}

# The detector of change

PRIOR_CHANGES = 0.01
"""An arm's hazard in round t is this / (arms × t), before any change has been adopted."""
RECOVERY, RECURRENCE = 10.0, 0.3
"""What each adopted change adds to that numerator: for a rise, and for the other kinds."""
CONTAGION = 0.5
"""A change counts once for its own arm, and this much among all the arms."""
ALL_ARMS_HAZARD = 0.7
"""Of the highest arm's. Below 1, evidence from one arm alone is put down to that arm."""
FIRST_ODDS = 0.2
"""At the start, that some arm is as good as the best, whatever its first plays will say."""
FIRST_RETRIES = 0.15
"""Of an even share, the most that an arm is retried before any change has been adopted."""
ALARM_ODDS = 20.0
SHIFT, BLUR, TILT_RATE = 0.5, 0.5, 0.05
"""The changes that it looks for: a shift in deviations of the noise, a share of the way to the
overall mean, and a regression on the errors with this step size."""
LEAST_NOISE = 0.15
"""Of the rewards' variance. Errors much smaller than this are no evidence of anything."""
EVIDENCE_CAP, GAUSSIAN_CAP = 3.0, 1.5
"""The most that a round counts for, in nats, and for a change if the noise is taken as Gaussian."""
RECENT_ROUNDS = 200
"""The memory of running means."""
FEATURE_SLACK, FEATURE_ALARM, FEATURE_WARMUP = 1.5, 30.0, 100
"""Page-Hinkley's δ, λ and least count, for the logarithm of a feature's spread."""

# The trial of a challenger

LEAST_BEFORE = 0.7
"""There is none unless the rounds known before the change are this share of those since."""
LATE_START, LEAST_LATE = 0.3, 25
"""The challenger also leaves out this share of the rounds since, or so many if that is more."""
LEAST_LEAD, LEAD_TO_ACT, CARRIED_LEAD = -6.0, 5.0, 8.0
"""In nats. The last is the most that it keeps through a further alarm."""
LEAD_TO_WIN, LEAD_AT_DEADLINE = 25.0, 10.0
SHORTEST_TRIAL, LONGEST_TRIAL = 500, 1200
"""In rounds: before it can lose, and to the deadline."""
COMMON_ROUNDS, COMMON_PRIOR = 150, 2.0
"""The memory and the pseudo-count of the movement that the arms share."""

# Extreme rewards

EXTREME_RATIO = 10.0
"""An extreme reward is so many times as far from the median as any ordinary one."""
EXTREME_SHARE, FEWEST_FOR_EXTREMES = 0.05, 10
"""Rewards that are more common than this share are ordinary, as are all those of so few rounds."""
CLIP_MARGIN = 1.0
"""The model sees an extreme reward as so many ranges beyond the ordinary ones."""
PERMUTATIONS = 300
"""Contexts foretell them if they stand out more than so many random sets of contexts do."""

# How many rounds are sampled, to bound the time

ROWS_FOR_CENTRES, ROWS_FOR_COVERAGE, ROWS_FOR_VARIANCE, ROWS_FOR_UNITS = 3000, 300, 64, 500

# Budgets. Savings are counted in lumps: see `budget.py`

BUDGET_MARGIN = 0.01
"""The share of what a budget leaves above the cheapest play that is not spent."""
LEAST_PRICE = 0.05
"""As a share of the range of the arms' rewards, for the range of their outcomes. At a price of 0,
savings would go on arms that only tie, and be lacking where they matter."""
CAUTION = 1.0
"""Posterior deviations that are added to the log odds of an outcome, to price it. The arms that
look safest are else those whose chance of a rare harm is most underrated."""
RESERVE_DEVIATIONS = 2.0
"""Of the outcomes that have yet to come."""
USUAL_SAVINGS, PRICE_SPAN, MOST_SAVINGS = 3.0, 4.0, 10.0
"""Beyond the reserve: where a price is as planned, what lowers it by a factor e, and the limit."""
SAVINGS_GROWTH = 0.08
"""Those are in lumps of spending, or if it is more, in this share of the deviation of all that has
been spent. So prices grow steadier."""
PLAN_GROWTH, LONGEST_PLAN, ROWS_FOR_A_PLAN = 0.2, 500, 400
"""Prices are planned again when the rounds have grown by this share, or by so many."""
FEWEST_TO_GIVE_UP, SURE_EXCESS = 50, 3.0
"""To call a budget impossible: the rounds, and the standard errors by which it is passed."""
LONG_PASSED = 500
"""The rounds after which overspending is no longer put down to the first plays."""
