"""Finding features with the Indian buffet: things are alike by the features that they share."""

from collections import Counter

import numpy as np

import lazymc as lm
from lazymc import Gamma, Normal, observe, plots, sample

ANIMALS = ["sparrow", "duck", "penguin", "trout", "otter", "bat"]
SIMILARITY = [  # of each animal to those before it
    [],
    [1.9],
    [1.1, 2.0],
    [0.1, 0.9, 1.1],
    [0.0, 1.0, 0.9, 1.1],
    [0.9, 1.1, 0.1, 0.0, 1.0],
]
DATA = (SIMILARITY,)


def model(similarity):
    next_features = lm.ibp(1.0)
    salience = lm.mem(lambda feature: sample(Gamma(4, rate=4)))
    has = [next_features() for _ in similarity]
    for i, row in enumerate(similarity):
        for j, judged in enumerate(row):
            common = sum(salience(feature) for feature in has[i] if feature in has[j])
            observe(Normal(common, 0.35), judged)
    owners = [{i for i in range(len(has)) if f in has[i]} for f in {f for fs in has for f in fs}]
    shared = {frozenset(group) for group in owners if len(group) > 1}
    return {"features": len(shared), "groups": shared}


def picture(post, path):
    counts = Counter(group for value in post.values.ravel() for group in value["groups"])
    groups, times = zip(*counts.most_common(6)[::-1])
    labels = [", ".join(ANIMALS[i] for i in sorted(group)) for group in groups]
    with plots.panels(path, size=(6, 2.6)) as ax:
        ax.barh(labels, np.array(times) / post.values.size, color=plots.style.BLUE)
        ax.set(xlabel="probability that just these share a feature", xlim=(0, 1))


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/features.png")
