"""How risk depends on the number of rows and on complexity: learning curves, bounds, bias and variance."""
