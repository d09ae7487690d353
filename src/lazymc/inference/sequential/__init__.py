"""From weighted particles to judged draws, for `smc` and `Posterior.update`."""
