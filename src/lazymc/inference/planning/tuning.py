"""The thresholds by which the planner chooses between methods. Each changes only speed."""

# A start from several optimisations pays from so many labels, with at most so many other choices.
MANY_LABELS, MOST_SHARED = 300, 40
# Rounds of warm-up, in steps, that are long enough to judge by: the last, and any other. Chains
# that are apart in a shorter one may just be slow.
LEAST_ROUND, TELLING_ROUND = 128, 256
MIXING_ESS = 20  # chains with fewer effective draws say nothing of where they cannot go
MANY_CHOICES = 1000  # if all chains have the same ones, their number is taken to be fixed
SLOW_PASSES = 300  # moves for each choice and effective draw, from which parts get tempering
