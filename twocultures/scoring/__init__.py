"""Files of new rows: read with the types that a fit was trained on, and written with its predictions."""
