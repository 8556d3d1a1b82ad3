"""From a grid to the table inside it: its names, its rows of data, and what to skip."""
