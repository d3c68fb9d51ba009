"""Fixed effects that are absorbed: estimated for every level, at the cost of the rows alone."""
