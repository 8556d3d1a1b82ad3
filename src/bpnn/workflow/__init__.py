"""The whole jobs that the commands do, as functions. Start reading at `api`."""
