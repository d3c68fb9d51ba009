"""A model's risk, as a result that prints and offers each analysis."""
