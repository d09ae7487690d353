"""What moves learn from warm-up: step sizes and fitted distributions."""
