"""What predictions show beyond one score: ROC, calibration, decisions, subgroups and importance."""
