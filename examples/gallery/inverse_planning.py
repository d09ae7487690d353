"""Someone walks past a stall and on to a cafe. What does that say of their tastes?

The walker is a softmax planner, as in Baker, Saxe and Tenenbaum (2009): the worth of a move depends
on a query about their own next move.
"""

import lazymc as lm
from lazymc import Normal, choose, factor, flip, observe, plots, sample

TOWN = [
    "B..#..C",
    "...#...",
    ".......",
    ".##.#S.",
    ".......",
]
PLACES = {"B": "bakery", "C": "cafe", "S": "stall"}
MOVES = {"north": (-1, 0), "south": (1, 0), "west": (0, -1), "east": (0, 1)}
HORIZON, EFFORT, CARE, SLIP = 12, 0.2, 4.0, 0.1
DATA = ((4, 2), ["east", "north", "north", "east", "east", "north", "north", "east"])


def moved(cell, move):
    row, column = cell[0] + MOVES[move][0], cell[1] + MOVES[move][1]
    inside = 0 <= row < len(TOWN) and 0 <= column < len(TOWN[0])
    return (row, column) if inside and TOWN[row][column] != "#" else cell


def walker(cell, time_left, tastes):
    move = choose(list(MOVES))
    factor(CARE * worth(cell, move, time_left, tastes))
    return move


def worth(cell, move, time_left, tastes):
    return lm.exact(reward, cell, move, time_left, tastes).expectation() - EFFORT


def reward(cell, move, time_left, tastes):
    cell = cell if flip(SLIP) else moved(cell, move)
    mark = TOWN[cell[0]][cell[1]]
    if mark in PLACES:
        return tastes[PLACES[mark]]
    if time_left == 1:
        return 0.0
    move = sample(lm.exact(walker, cell, time_left - 1, tastes))
    return worth(cell, move, time_left - 1, tastes)


def model(cell, moves):
    tastes = {place: sample(Normal(2, 1)) for place in PLACES.values()}
    for time, move in enumerate(moves):
        observe(lm.exact(walker, cell, HORIZON - time, tastes), move)
        cell = moved(cell, move)
    return tastes


def picture(post, path):
    cells = [DATA[0]]
    for move in DATA[1]:
        cells.append(moved(cells[-1], move))
    with plots.panels(path, 1, 2, size=(7, 2.4)) as (town, tastes):
        town.imshow([[mark == "#" for mark in row] for row in TOWN], cmap="Greys", vmax=2)
        rows, columns = zip(*cells)
        town.plot(columns, rows, ".-", color=plots.style.GREY, markevery=[0], markersize=12)
        town.set(xticks=[], yticks=[], title="the walk")
        for (mark, place), colour in zip(PLACES.items(), plots.style.CHAIN_COLOURS):
            row, column = divmod("".join(TOWN).index(mark), len(TOWN[0]))
            town.plot(column, row, "s", color=colour, markersize=14)
            tastes.hist(post[place].ravel(), 30, density=True, color=colour, alpha=0.6, label=place)
        tastes.set(xlabel="worth to the walker", yticks=[])
        tastes.legend()


if __name__ == "__main__":
    post = lm.infer(model, *DATA, seed=1)
    print(post)
    picture(post, "output/gallery/inverse_planning.png")
