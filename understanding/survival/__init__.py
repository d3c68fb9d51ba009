"""Time to an event: Cox regression, parametric models and Kaplan-Meier curves."""
