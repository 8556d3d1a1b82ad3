"""Training on a table that is too large to hold: its blocks, one survey of them, and shuffled buffers."""
