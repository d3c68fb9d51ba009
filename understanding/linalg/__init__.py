"""Design matrices that keep factors as codes, and the algebra of their cross-products."""
