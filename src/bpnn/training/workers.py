from bpnn.training.executor import run_jobs

on_all_cores = run_jobs  # SHIM
