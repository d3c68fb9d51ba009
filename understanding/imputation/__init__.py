"""Multiple imputation by chained equations, and the pattern of missing values."""
