"""From (X, y) to a basis: evidence, greedy selection and gradient training."""
