"""Linear, generalised linear, multinomial and ordinal regression."""
