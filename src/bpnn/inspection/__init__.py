"""How good a model is on rows that it has not seen, against simple baselines, and what it relies on."""
