"""From each file format, or a DataFrame, to a grid of cells."""
