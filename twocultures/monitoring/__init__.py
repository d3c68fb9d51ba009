"""Whether new rows still resemble those that a fit was trained on."""
