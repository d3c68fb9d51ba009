"""What several models' fits and risks show: standings, causes of disagreement, traps and a verdict."""
