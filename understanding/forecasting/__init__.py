"""The distribution of a new observation, for any fit: its own, or one from its held-out residuals."""
