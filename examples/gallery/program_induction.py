"""Program induction: which formula, of any depth, gave these outputs?"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

import lazymc as lm
from lazymc import Categorical, DiscreteUniform, Normal, observe, plots, sample

XS, YS = [0.0, 1.0, 2.0, 3.0], [1.2, 1.8, 5.3, 9.9]
DATA = XS, YS


@dataclass(frozen=True)
class Formula:
    kind: str
    number: int = 0
    left: "Formula | None" = None
    right: "Formula | None" = None

    def __call__(self, x):
        if self.left is None:
            return x if self.kind == "x" else float(self.number)
        a, b = self.left(x), self.right(x)
        return a + b if self.kind == "+" else a * b

    def __str__(self):
        if self.left is None:
            return "x" if self.kind == "x" else str(self.number)
        return f"({self.left} {self.kind} {self.right})"


def formula():
    kind = sample(Categorical([0.35, 0.25, 0.2, 0.2], ["x", "number", "+", "*"]))
    if kind == "x":
        return Formula(kind)
    if kind == "number":
        return Formula(kind, sample(DiscreteUniform(1, 3)))
    return Formula(kind, 0, formula(), formula())


def model(xs, ys):
    f = formula()
    for x, y in zip(xs, ys):
        observe(Normal(f(x), 1), y)
    return {"f(4)": f(4.0), "formula": f}


def picture(post, path):
    formulas = [value["formula"] for value in post.values.ravel()]
    texts, counts = zip(*Counter(map(str, formulas)).most_common(6)[::-1])
    with plots.panels(path, 1, 2, size=(7, 3)) as (left, right):
        plots.plot_curves(formulas, np.linspace(-1, 4, 50), ax=left)
        left.plot(XS, YS, "ko", markersize=4)
        left.set(xlabel="x", ylabel="f(x)", ylim=(-2, 20))
        right.barh(texts, np.array(counts) / len(formulas), color=plots.style.BLUE)
        right.set(xlabel="probability")


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/program_induction.png")
