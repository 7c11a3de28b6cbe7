"""Write the example files in this folder again: python deploy/refresh.py"""

from pathlib import Path

from conflict_sched.experiments.aws.launcher import Deployment, files

EXAMPLE = Deployment(
    name="conflict-sched",
    region="us-east-1",
    bucket="my-results",
    ssh_from="203.0.113.7",
    head_type="m7i.xlarge",
    worker_types=("c7i.4xlarge", "m7i.4xlarge"),
    max_workers=8,
    python="3.11",
)
FILES = files(EXAMPLE, Path("/path/to/aws/build"))

if __name__ == "__main__":
    for name, text in FILES.items():
        Path(__file__).with_name(name).write_text(text)
