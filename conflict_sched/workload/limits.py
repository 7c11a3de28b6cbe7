"""The largest inputs that are accepted. Google's month has 672,000 jobs and 25 million tasks."""

# Of a workload, once its window and sample are taken.
MAX_JOBS = 20_000_000
MAX_TASKS = 200_000_000
MAX_TASKS_PER_JOB = 10_000_000
MAX_MACHINES = 2_000_000

# Of a file, which is read whole before a window is taken from it.
MAX_ROWS = 200_000_000
MAX_LISTED_TASKS = 1_000_000_000
