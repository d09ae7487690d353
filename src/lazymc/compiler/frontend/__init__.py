"""From Python syntax to typed IR, by abstract interpretation. `program` is the way in."""
