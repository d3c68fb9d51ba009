"""Maximum likelihood as sums over blocks of rows, wherever those rows are."""
