"""Mixed models: regressions in which some coefficients vary over groups of rows."""
