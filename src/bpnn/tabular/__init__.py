"""A table's model: from a `Dataset` of raw rows to a `TableModel`, and the matching of new rows to it."""
