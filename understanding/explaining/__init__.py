"""Each variable's part in one row's prediction."""
