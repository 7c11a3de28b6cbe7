"""The largest inputs that are accepted. Google's month has 672,000 jobs and 25 million tasks."""

MAX_JOBS = 20_000_000
MAX_TASKS = 200_000_000
MAX_TASKS_PER_JOB = 10_000_000
MAX_MACHINES = 2_000_000
