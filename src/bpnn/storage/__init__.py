"""Model files: their format, and opening them."""
