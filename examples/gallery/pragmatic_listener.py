"""A listener hears "blue", and reasons about why the speaker did not say something else.

This is the rational speech act model of Frank and Goodman (2012).
"""

import numpy as np

import lazymc as lm
from lazymc import Categorical, Gamma, condition, factor, observe, plots, sample

THINGS = [("blue", "square"), ("blue", "circle"), ("green", "square")]
DATA = ("blue",)


def literal_listener(word):
    thing = sample(Categorical([1, 1, 1], THINGS))
    condition(word in thing)
    return thing


def speaker(thing, care):
    word = sample(Categorical([1, 1], thing))
    factor(care * lm.exact(literal_listener, word).log_prob(thing))
    return word


def model(heard):
    care = sample(Gamma(3, rate=1))  # how much the speaker minds being understood
    thing = sample(Categorical([1, 1, 1], THINGS))
    observe(lm.exact(speaker, thing, care), heard)
    return {"colour": thing[0], "shape": thing[1], "care": care}


def picture(post, path):
    literal = lm.exact(literal_listener, *DATA).prob(THINGS)
    pragmatic = [np.mean((post["colour"] == c) & (post["shape"] == s)) for c, s in THINGS]
    with plots.panels(path, 1, 2, size=(7, 2.4)) as axes:
        for ax, probs, title in zip(axes, [literal, pragmatic], ["literal", "pragmatic"]):
            ax.bar([" ".join(thing) for thing in THINGS], probs, color=plots.style.BLUE)
            ax.set(title=f"{title} listener", ylabel="probability", ylim=(0, 1))


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/pragmatic_listener.png")
