"""What a workload is, and the checks that its jobs and machines pass wherever they came from."""
