"""Reverse-mode derivatives: a run is recorded on a tape, which is then replayed in vector loops."""
