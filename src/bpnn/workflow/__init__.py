"""The whole jobs that the commands do, as functions: `train`, `evaluate`, `search` and `predict`."""
