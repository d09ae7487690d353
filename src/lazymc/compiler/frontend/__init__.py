"""From Python syntax to typed IR, by abstract interpretation. `program` is the way in.

`routine`, `classes` and `helpers` may be imported alone. The other modules import each other.
"""
