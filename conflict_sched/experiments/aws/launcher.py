"""The files that launch a Ray cluster on AWS. Writing them makes no request to AWS."""

import ipaddress
import json
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from conflict_sched.errors import InputError
from conflict_sched.experiments.aws.build import write_build
from conflict_sched.folders import whole_folder

LAUNCHER = "cluster.yaml"
IDLE_MINUTES = 5
MAX_WORKERS = 10_000
#: In a node's settings: the instance types to try when EC2 refuses its own. Only we read it.
FALLBACK_TYPES = "FallbackInstanceTypes"
_PROVIDER = "conflict_sched.experiments.aws.provider.FallbackProvider"
# Ray keeps the security group and the image that it once found in the stack, even when they have
# been deleted or changed. Its other commands start no nodes, so their copy does no harm.
_UP = "ray up --no-config-cache"
_NODE_SETTINGS = "~/conflict-sched.sh"
_NODE_BUILD = "~/conflict-sched-build"
_UBUNTU = "/aws/service/canonical/ubuntu/server/24.04/stable/current/{}/hvm/ebs-gp3/ami-id"


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """What the user chooses. Every value ends up in a policy or a command, so each is checked."""

    name: str
    region: str
    bucket: str
    ssh_from: str
    head_type: str
    worker_types: tuple[str, ...]
    max_workers: int
    spot: bool = True
    image: str | None = None
    #: Without its patch number, since uv does not have a build of every release.
    python: str = f"{sys.version_info.major}.{sys.version_info.minor}"

    def __post_init__(self) -> None:
        _check("name", self.name, r"[a-zA-Z][a-zA-Z0-9-]{2,49}", "conflict-sched")
        _check("region", self.region, r"[a-z]{2,4}(-[a-z]+)+-\d", "us-east-1")
        _check("bucket", self.bucket, r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", "my-results")
        for kind in self.instance_types:
            _check("instance type", kind, r"[a-z][a-z0-9-]*\.[a-z0-9-]+", "c7i.4xlarge")
        if self.image is not None:
            _check("image", self.image, r"ami-[0-9a-f]{8,17}", "ami-0123456789abcdef0")
        if not 1 <= self.max_workers <= MAX_WORKERS:
            raise InputError(f"The worker limit must be from 1 to {MAX_WORKERS:,}.")
        if len(set(map(_processor, self.instance_types))) > 1:
            raise InputError(
                f"{', '.join(self.instance_types)} mix Arm and x86, but share one image. "
                "Choose the head's type and the workers' from the same kind."
            )
        _ssh_range(self.ssh_from)

    @property
    def instance_types(self) -> list[str]:
        return list(dict.fromkeys([self.head_type, *self.worker_types]))


def write_deployment(deployment: Deployment, folder: Path, overwrite: bool = False) -> None:
    """Write the launcher file, the head's IAM policy, the stack that holds it, and this build."""
    with whole_folder(folder, LAUNCHER, overwrite) as fresh:
        write_build(fresh / "build")
        for name, text in files(deployment, folder.resolve() / "build").items():
            (fresh / name).write_text(text)


def commands(deployment: Deployment, folder: Path) -> tuple[list[str], list[str]]:
    """The shell commands that launch the cluster, and those that tear it down."""
    cluster, template = (shlex.quote(str(folder / name)) for name in (LAUNCHER, "stack.json"))
    which = f"--region {deployment.region} --stack-name {deployment.name}"
    launch = [
        f"aws cloudformation deploy {which} --template-file {template} "
        "--capabilities CAPABILITY_NAMED_IAM",
        f"{_UP} {cluster}",
    ]
    tear_down = [
        f"ray down {cluster}",
        f"aws cloudformation delete-stack {which}",
        # A stack cannot be deployed again while it is being deleted.
        f"aws cloudformation wait stack-delete-complete {which}",
    ]
    return launch, tear_down


def files(deployment: Deployment, build: Path) -> dict[str, str]:
    """The text of each file, by name."""
    cluster = yaml.safe_dump(launcher(deployment, build), sort_keys=False, width=250)
    return {
        LAUNCHER: f"# Launch with: {_UP} {LAUNCHER}\n{cluster}",
        "iam-policy.json": json.dumps(head_policy(deployment), indent=2) + "\n",
        "stack.json": json.dumps(stack(deployment), indent=2) + "\n",
    }


def launcher(deployment: Deployment, build: Path) -> dict[str, Any]:
    """Ray's launcher file. Ray fills in no defaults for a provider that is not its own."""
    head = _node(deployment, deployment.head_type)
    head["IamInstanceProfile"] = {"Name": _head_name(deployment)}
    market = {"InstanceMarketOptions": {"MarketType": "spot"}} if deployment.spot else {}
    preferred, *others = dict.fromkeys(deployment.worker_types)
    worker = {
        "min_workers": 0,
        "max_workers": deployment.max_workers,
        "resources": {},
        "node_config": _node(deployment, preferred) | market | {FALLBACK_TYPES: others},
    }
    start = (
        "ulimit -n 65536; RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ "
        "ray start --disable-usage-stats --object-manager-port=8076"
    )
    return {
        "cluster_name": deployment.name,
        "max_workers": deployment.max_workers,
        "idle_timeout_minutes": IDLE_MINUTES,
        "upscaling_speed": 1.0,
        "provider": {
            "type": "external",
            "module": _PROVIDER,
            "region": deployment.region,
            "cache_stopped_nodes": False,
        },
        "auth_mode": "token",
        "auth": {"ssh_user": "ubuntu"},
        "head_node_type": "head",
        "available_node_types": {
            # The head takes no runs, so that none can starve the sweep's driver of memory.
            "head": {"resources": {"CPU": 0}, "node_config": head},
            "worker": worker,
        },
        "docker": {},
        "file_mounts": {_NODE_BUILD: str(build)},
        "file_mounts_sync_continuously": False,
        "cluster_synced_files": [],
        "rsync_exclude": [],
        "rsync_filter": [],
        "initialization_commands": [],
        "setup_commands": _setup_commands(deployment),
        "head_setup_commands": [],
        "worker_setup_commands": [],
        "head_start_ray_commands": [
            "ray stop",
            f"{start} --head --port=6379 --dashboard-host=127.0.0.1 "
            "--autoscaling-config=~/ray_bootstrap_config.yaml",
        ],
        "worker_start_ray_commands": [
            "ray stop",
            # The head passes on the preferred type's CPUs and memory, and this may be another type.
            f"unset RAY_OVERRIDE_RESOURCES; {start} --address=$RAY_HEAD_IP:6379",
        ],
    }


def head_policy(deployment: Deployment) -> dict[str, Any]:
    """What the head may do: manage this cluster's workers, and keep results in one bucket."""
    partition = _partition(deployment.region)
    ec2 = f"arn:{partition}:ec2:{deployment.region}:*"
    bucket = f"arn:{partition}:s3:::{deployment.bucket}"
    instances = f"{ec2}:instance/*"
    parts = ["image", "key-pair", "launch-template", "network-interface", "security-group"]
    parts += ["snapshot", "spot-instances-request", "subnet", "volume"]
    launch_parts = [f"{ec2}:{part}/*" for part in parts]
    new_worker = {
        "aws:RequestTag/ray-cluster-name": deployment.name,
        "ec2:InstanceType": list(deployment.worker_types),
    }
    own_node = {"aws:ResourceTag/ray-cluster-name": deployment.name}
    statements = [
        _allow(["ec2:DescribeInstances", "ec2:DescribeInstanceTypes"], "*"),
        _allow(["ec2:RunInstances"], instances, new_worker),
        _allow(["ec2:RunInstances"], launch_parts),
        _allow(["ec2:CreateTags"], instances, {"ec2:CreateAction": "RunInstances"}),
        _allow(["ec2:CreateTags", "ec2:TerminateInstances"], instances, own_node),
        _allow(["s3:ListBucket"], bucket),
        _allow(["s3:GetObject", "s3:PutObject"], f"{bucket}/*"),
    ]
    if deployment.spot:
        # An account's first spot request creates the role through which EC2 serves it.
        service = {"iam:AWSServiceName": "spot.amazonaws.com"}
        statements.append(_allow(["iam:CreateServiceLinkedRole"], "*", service))
    return {"Version": "2012-10-17", "Statement": statements}


def stack(deployment: Deployment) -> dict[str, Any]:
    """A CloudFormation template for what must exist before the launch.

    Ray opens SSH to the world in any security group that it creates. Ours reaches it through a
    launch template, so that a missing stack stops the launch instead.
    """
    processor = _processor(deployment.head_type)
    # A stack keeps a parameter's first value, whatever its default becomes. Hence one name each.
    image = f"Image{processor.title()}"
    group = {"Fn::GetAtt": ["Group", "GroupId"]}
    ssh = {"IpProtocol": "tcp", "FromPort": 22, "ToPort": 22}
    trust = {
        "Effect": "Allow",
        "Principal": {"Service": "ec2.amazonaws.com"},
        "Action": "sts:AssumeRole",
    }
    resources = {
        "Group": _resource(
            "EC2::SecurityGroup",
            GroupDescription=f"Ray nodes of {deployment.name}",
            SecurityGroupIngress=[ssh | {"CidrIp": _ssh_range(deployment.ssh_from)}],
        ),
        "BetweenNodes": _resource(
            "EC2::SecurityGroupIngress", GroupId=group, IpProtocol="-1", SourceSecurityGroupId=group
        ),
        "Nodes": _resource(
            "EC2::LaunchTemplate",
            LaunchTemplateName=deployment.name,
            LaunchTemplateData={
                "ImageId": deployment.image or {"Ref": image},
                "SecurityGroupIds": [group],
            },
        ),
        "HeadRole": _resource(
            "IAM::Role",
            AssumeRolePolicyDocument={"Version": "2012-10-17", "Statement": [trust]},
            Policies=[{"PolicyName": "head", "PolicyDocument": head_policy(deployment)}],
        ),
        "HeadProfile": _resource(
            "IAM::InstanceProfile",
            InstanceProfileName=_head_name(deployment),
            Roles=[{"Ref": "HeadRole"}],
        ),
    }
    ubuntu = {
        "Type": "AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>",
        "Default": _UBUNTU.format(processor),
    }
    return {"Parameters": {} if deployment.image else {image: ubuntu}, "Resources": resources}


def _node(deployment: Deployment, instance_type: str) -> dict[str, Any]:
    disk = {"VolumeSize": 60, "VolumeType": "gp3", "Encrypted": True, "DeleteOnTermination": True}
    return {
        "InstanceType": instance_type,
        "LaunchTemplate": {"LaunchTemplateName": deployment.name, "Version": "$Latest"},
        "BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": disk}],
        "MetadataOptions": {"HttpTokens": "required"},
    }


def _setup_commands(deployment: Deployment) -> list[str]:
    uv, venv = "~/.local/bin/uv", f"~/venv-{deployment.python}"
    settings = [
        f"source {venv}/bin/activate",
        # Without a region, S3's clients ask the commercial partition, even in GovCloud and China.
        f"export AWS_REGION={deployment.region} AWS_DEFAULT_REGION={deployment.region}",
        # A worker that starts later than the head may get a newer patch release of Python.
        "export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor",
    ]
    source = f"source {_NODE_SETTINGS}"
    return [
        # A fresh instance holds the package lock until its first boot is over.
        "cloud-init status --wait || true",
        f"test -x {uv} || (sudo apt-get update && sudo apt-get install -y pipx && pipx install uv)",
        f"test -d {venv} || {uv} venv --python {deployment.python} {venv}",
        f"{uv} pip install --python {venv} --reinstall-package conflict_sched {_NODE_BUILD}",
        f"echo '{'; '.join(settings)}' > {_NODE_SETTINGS}",
        f"grep -qF '{source}' ~/.bashrc || echo '{source}' >> ~/.bashrc",
        # Compiles the kernels once a node, rather than once a core at the first run.
        f"{venv}/bin/conflict-sched compile",
    ]


def _allow(
    actions: list[str], resource: str | list[str], equals: dict[str, Any] | None = None
) -> dict[str, Any]:
    condition = {"Condition": {"StringEquals": equals}} if equals else {}
    return {"Effect": "Allow", "Action": actions, "Resource": resource, **condition}


def _resource(kind: str, **properties: Any) -> dict[str, Any]:
    return {"Type": f"AWS::{kind}", "Properties": properties}


def _head_name(deployment: Deployment) -> str:
    # IAM's names are shared by all regions.
    return f"{deployment.name}-{deployment.region}-head"


def _partition(region: str) -> str:
    if region.startswith("cn-"):
        return "aws-cn"
    return "aws-us-gov" if region.startswith("us-gov-") else "aws"


def _processor(instance_type: str) -> str:
    """Graviton families have a g after their generation, as in c7g and m6gd."""
    return "arm64" if re.match(r"a1\.|[a-z]+\d+g", instance_type) else "amd64"


def _ssh_range(text: str) -> str:
    try:
        network = ipaddress.IPv4Network(text.strip(), strict=False)
    except ValueError:
        raise InputError(
            f"{text!r} should be an IPv4 address or range, such as 203.0.113.0/24."
        ) from None
    if network.prefixlen < 8:
        raise InputError(f"{text} would open SSH to much of the internet. Give your own range.")
    return str(network)


def _check(what: str, value: str, pattern: str, example: str) -> None:
    if not re.fullmatch(pattern, value):
        raise InputError(f"{value!r} is not a valid {what}. It should look like {example}.")
