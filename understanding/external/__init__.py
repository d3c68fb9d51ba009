"""Any estimator of statsmodels as a model of a formula."""
