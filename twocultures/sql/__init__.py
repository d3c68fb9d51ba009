"""A fit as one SQL expression. SQLGlot spells it for each database, and quotes every name and level."""
