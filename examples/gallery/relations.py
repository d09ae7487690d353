"""The infinite relational model: find groups of people from who talks to whom."""

import numpy as np

import lazymc as lm
from lazymc import Bernoulli, Beta, observe, plots, sample

PEOPLE = ["Ada", "Ben", "Cy", "Dee", "Eli", "Fay", "Gus", "Hal"]
TALKS = [  # 1 if the person of the row talks to that of the column
    [0, 1, 1, 0, 0, 0, 1, 1],
    [1, 0, 1, 0, 0, 0, 1, 1],
    [1, 1, 0, 0, 1, 0, 1, 0],
    [0, 0, 0, 0, 1, 1, 0, 0],
    [0, 0, 0, 1, 0, 1, 0, 0],
    [0, 1, 0, 1, 1, 0, 0, 0],
    [0, 0, 0, 1, 1, 1, 0, 0],
    [0, 0, 0, 1, 0, 1, 0, 0],
]
DATA = (TALKS,)


def model(talks):
    next_group = lm.crp(1.0)
    chance = lm.mem(lambda speakers, listeners: sample(Beta(1, 1)))
    groups = [next_group() for _ in talks]
    for i, row in enumerate(talks):
        for j, talked in enumerate(row):
            if i != j:
                observe(Bernoulli(chance(groups[i], groups[j])), talked)
    together = np.array([[one == other for one in groups] for other in groups])
    return {"groups": len(set(groups)), "together": together}


def picture(post, path):
    tables = {"talks to": TALKS, "probability of one group": post.mean("together")}
    with plots.panels(path, 1, 2, size=(6.6, 3.3)) as axes:
        for ax, (title, table) in zip(axes, tables.items()):
            ax.imshow(table, cmap="Blues", vmin=0, vmax=1)
            ax.set_xticks(range(len(PEOPLE)), PEOPLE, rotation=90)
            ax.set_yticks(range(len(PEOPLE)), PEOPLE)
            ax.set(title=title)


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/relations.png")
