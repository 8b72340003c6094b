"""Training and evaluating the chest X-ray networks."""
