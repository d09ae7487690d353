"""Label switching and sign symmetries: found from runs, and applied at random to kept draws."""
