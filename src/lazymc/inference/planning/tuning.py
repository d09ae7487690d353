"""The thresholds by which the planner chooses between methods. Each changes only speed."""

# A start from several optimisations pays from so many labels, with at most so many other choices.
MANY_LABELS, MOST_SHARED = 300, 40
SUMMING_GRADIENT_CHOICES = 4  # with those labels: NUTS was 2 to 3 times as fast at 4 and at 8
# Rounds of warm-up, in steps, that are long enough to judge by: the last, and any other. Chains
# that are apart in a shorter one may just be slow.
LEAST_ROUND, TELLING_ROUND = 128, 256
SLOW_ROUND_RUNS = 100_000  # if warm-up goes on after a round of so many, a ridge may be the cause
IDEAL_WORTH = 2  # of a trajectory on a posterior that is near normal, in such steps
MIXING_ESS = 20  # chains with fewer effective draws say nothing of where they cannot go
MANY_CHOICES = 1000  # if all chains have the same ones, their number is taken to be fixed
# Parts get tempering if an effective draw takes so many moves for each choice: the first figure
# times the acceptance rate of blind births, or the second. Where births are easy, it gains little.
SLOW_PASSES, LEAST_SLOW_PASSES = 1500, 50
SLOW_RUNS = 3000  # for an effective draw: from here on, particles may do better on a sequence
STRUGGLING_RUNS = 20_000  # what NUTS is taken to need if it is stuck or diverges
MOST_NEWTON_CHOICES = 24  # the cost of Newton's method grows with their square
USUAL_RUNS = 3000  # for each choice: about what warm-up takes without it, where it helps
