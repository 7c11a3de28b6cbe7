"""The largest inputs that are accepted. Google's month has 672,000 jobs and 25 million tasks."""

# Of a workload, once its window and sample are taken.
MAX_JOBS = 20_000_000
MAX_TASKS = 200_000_000
MAX_TASKS_PER_JOB = 10_000_000
MAX_MACHINES = 2_000_000

# Of the replicas that Kubernetes' manifests ask for. Its own limit for a cluster is 150,000.
MAX_MANIFEST_PODS = 2_000_000

# Of a file, which is read whole before a window is taken from it.
MAX_ROWS = 200_000_000
MAX_LISTED_TASKS = 1_000_000_000
MAX_EDGES = 100_000_000  # from a job to a parent. A chain may be as deep as there are jobs

# Of Slurm's account of a cell, with all the files that it includes.
MAX_NODE_MENTIONS = 10_000_000
MAX_NODE_NAME = 255
MAX_PARTITIONS = 1_000
MAX_CONF_CHARACTERS = 1 << 25
MAX_INCLUDES = 1_000
MAX_INCLUDE_DEPTH = 10
MAX_DEFAULTS = 100  # values on DEFAULT lines, which each later line gets a copy of
