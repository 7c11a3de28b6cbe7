import json
import os
import runpy
import shlex
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from packaging.requirements import Requirement
from typer.testing import CliRunner

from conflict_sched.cli.aws import app
from conflict_sched.engine import ray_start
from conflict_sched.errors import InputError, RunError
from conflict_sched.experiments.aws.build import PACKAGE
from conflict_sched.experiments.batch import workers
from conflict_sched.experiments.sweep.sweep import sweep
from tests.ray_fixtures import cluster_head

pytest.importorskip("boto3")

ROOT = Path(__file__).parents[2]
OPTIONS = {
    "--region": "us-east-1",
    "--bucket": "my-results",
    "--ssh-from": "203.0.113.7",
    "--worker-type": "c5.xlarge,m5.xlarge",
    "--head-type": "m5.large",
    "--max-workers": "3",
}


def instructions(folder, *flags, **changes):
    options = OPTIONS | {f"--{key.replace('_', '-')}": value for key, value in changes.items()}
    arguments = [word for pair in options.items() for word in pair]
    result = CliRunner().invoke(
        app, [*arguments, *flags, "--out", str(folder)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


def configure(folder, **changes):
    instructions(folder, **changes)
    return yaml.safe_load((folder / "cluster.yaml").read_text())


def completed_by_ray(config):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(config)
    validate_config(config)
    return config


def provider_of(config):
    from ray.autoscaler._private.providers import _get_node_provider

    return _get_node_provider(config["provider"], config["cluster_name"], use_cache=False)


def test_launcher_has_every_key_that_ray_fills_in_for_its_own_provider(tmp_path):
    from ray.autoscaler._private.providers import _get_default_config

    assert not set(_get_default_config({"type": "aws"})) - set(configure(tmp_path / "aws"))


def test_a_worker_counts_its_own_cpus_since_it_may_not_be_of_the_preferred_type(tmp_path):
    from ray.autoscaler._private.command_runner import _with_environment_variables
    from ray.autoscaler._private.constants import RESOURCES_ENVIRONMENT_VARIABLE as RESOURCES

    def told(command):
        line = _with_environment_variables(command, {RESOURCES: {"CPU": 0}})
        stand_in = f"ray() {{ printenv {RESOURCES}; }}; "
        return subprocess.run(["bash", "-c", stand_in + line], capture_output=True).stdout

    config = configure(tmp_path / "aws")
    assert told(config["head_start_ray_commands"][-1]) == b'{"CPU":0}\n'
    assert told(config["worker_start_ray_commands"][-1]) == b""


def test_launcher_is_valid_and_keeps_none_of_the_unsafe_defaults(tmp_path):
    config = completed_by_ray(configure(tmp_path / "aws"))
    text = json.dumps(config)
    assert "0.0.0.0" not in text
    assert "ray-wheels" not in text
    assert f"--python 3.{sys.version_info.minor} " in text
    assert config["provider"]["cache_stopped_nodes"] is False
    assert "availability_zone" not in config["provider"]


def test_examples_in_deploy_are_current_and_valid():
    folder = ROOT / "deploy"
    for name, text in runpy.run_path(str(folder / "refresh.py"))["FILES"].items():
        assert (folder / name).read_text() == text, "run python deploy/refresh.py"
    completed_by_ray(yaml.safe_load((folder / "cluster.yaml").read_text()))


def test_nodes_get_this_source_and_these_versions(tmp_path):
    (build,) = configure(tmp_path / "aws")["file_mounts"].values()
    assert build == str(tmp_path / "aws" / "build")
    for source in PACKAGE.rglob("*.py"):
        copy = tmp_path / "aws" / "build" / source.relative_to(PACKAGE.parent)
        assert copy.read_bytes() == source.read_bytes()
    project = tomllib.loads((tmp_path / "aws" / "build" / "pyproject.toml").read_text())["project"]
    assert f"ray[default]=={metadata.version('ray')}" in project["dependencies"]
    assert f"numba=={metadata.version('numba')}" in project["dependencies"]


@pytest.mark.parametrize("installed", [True, False])
def test_nodes_get_the_extras_that_this_machine_has(tmp_path, monkeypatch, installed):
    def absent(name):
        raise metadata.PackageNotFoundError(name)

    versions = {
        "cupy-cuda12x": lambda _: "14.1",
        "scikit-learn": lambda _: "1.7",
        "protobuf": absent,
    }
    real = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: versions.get(name, real)(name))
    if not installed:
        monkeypatch.setattr(metadata, "metadata", absent)
    configure(tmp_path / "aws")
    project = tomllib.loads((tmp_path / "aws" / "build" / "pyproject.toml").read_text())["project"]
    pins = {pin.name: str(pin.specifier) for pin in map(Requirement, project["dependencies"])}
    assert (pins["scikit-learn"], pins["cupy-cuda12x"]) == ("==1.7", "==14.1")
    assert not {"protobuf", "pytest", "jupyterlab"} & set(pins)


ON_THE_HEAD = """
import boto3, pyarrow.fs
from ray._private import utils
print(boto3.client("s3").meta.endpoint_url, pyarrow.fs.S3FileSystem().region)
ray, python = utils.compute_version_info()
utils.check_version_info({"ray_version": ray, "python_version": python + "9"}, "a worker")
"""


def test_a_nodes_shell_has_the_region_and_admits_another_patch_of_python(offline, tmp_path):
    commands = configure(tmp_path / "aws", region="cn-north-1")["setup_commands"]
    activate = tmp_path / f"venv-3.{sys.version_info.minor}" / "bin" / "activate"
    activate.parent.mkdir(parents=True)
    activate.write_text(f"PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH\n")
    shell = [line for line in commands if line.startswith(("echo", "grep"))]
    # Making a client sends no request.
    shell += ["source ~/.bashrc", f"python -c {shlex.quote(ON_THE_HEAD)}"]
    bare = {"HOME": str(tmp_path), "PATH": os.defpath, "AWS_EC2_METADATA_DISABLED": "true"}
    printed = subprocess.check_output(["bash", "-ec", "\n".join(shell)], env=bare, text=True)
    assert printed.split() == ["https://s3.cn-north-1.amazonaws.com.cn", "cn-north-1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"ssh_from": "0.0.0.0/0"}, "open SSH"),
        ({"ssh_from": "office"}, "IPv4"),
        ({"bucket": "*"}, "valid bucket"),
        ({"region": "virginia"}, "valid region"),
        ({"worker_type": "c7g.large"}, "mix Arm and x86"),
        ({"max_workers": "0"}, "worker limit"),
    ],
)
def test_bad_choice_is_named_and_writes_nothing(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        configure(tmp_path / "aws", **change)
    assert not list(tmp_path.iterdir())


class Account:
    """An emulated account, and the calls that `aws cloudformation` and Ray's launcher make."""

    def __init__(self, aws):
        self.ec2, self.stacks = aws.resource("ec2"), aws.client("cloudformation")
        # The emulator lacks Canonical's parameters for the current Ubuntu images.
        found = (image.id for image in self.ec2.images.all())
        self.images = dict(zip(("amd64", "arm64"), found, strict=False))
        for processor, image in self.images.items():
            aws.client("ssm").put_parameter(
                Name=processor, Value=image, Type="String", Overwrite=True
            )

    def deploy(self, folder):
        template = json.loads((folder / "stack.json").read_text())
        for parameter in template["Parameters"].values():
            (parameter["Default"],) = set(parameter["Default"].split("/")) & set(self.images)
        stack = {
            "StackName": "conflict-sched",
            "TemplateBody": json.dumps(template),
            "Capabilities": ["CAPABILITY_NAMED_IAM"],
        }
        if existing := self.stacks.describe_stacks()["Stacks"]:
            # The command keeps the value of each parameter that the stack already has.
            kept = {one["ParameterKey"] for one in existing[0]["Parameters"]}
            previous = [
                {"ParameterKey": key, "UsePreviousValue": True}
                for key in kept & set(template["Parameters"])
            ]
            self.stacks.update_stack(**stack, Parameters=previous)
        else:
            self.stacks.create_stack(**stack)

    def launch_head(self, folder, no_config_cache):
        """`ray up`, as far as the creation of the instance."""
        from ray.autoscaler._private.commands import _bootstrap_config

        config = _bootstrap_config(
            yaml.safe_load((folder / "cluster.yaml").read_text()), no_config_cache
        )
        provider = provider_of(config)
        tags = {"ray-node-type": "head", "ray-user-node-type": "head"}
        kind = config["available_node_types"]["head"]
        (head,) = provider.create_node(kind["node_config"], tags, 1)
        (folder / "on-the-head.yaml").write_text(json.dumps(config | {"file_mounts": {}}))
        return self.ec2.Instance(head)

    def tear_down(self):
        self.ec2.instances.terminate()
        self.stacks.delete_stack(StackName="conflict-sched")


@pytest.fixture
def account(aws, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray saves a new SSH key there
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # and its cache here
    account = Account(aws)
    yield account
    account.tear_down()
    for key in account.ec2.key_pairs.all():
        key.delete()


def test_the_printed_commands_launch_again_after_a_tear_down(account, tmp_path):
    from ray.autoscaler.node_launch_exception import NodeLaunchException

    folder = tmp_path / "aws"
    (up,) = (line for line in instructions(folder).splitlines() if "ray up" in line)
    afresh = "--no-config-cache" in up
    account.deploy(folder)
    # Every other command of Ray's, `ray down` too, fills the cache.
    first = account.launch_head(folder, no_config_cache=False).security_groups
    account.tear_down()
    account.deploy(folder)
    with pytest.raises(NodeLaunchException, match="InvalidGroup"):
        account.launch_head(folder, no_config_cache=False)
    head = account.launch_head(folder, afresh)
    assert head.state["Name"] == "running"
    assert head.security_groups not in ([], first)
    assert f"{up.split(' /')[0].strip()} aws/cluster.yaml" in (ROOT / "docs/aws.md").read_text()


def test_a_stack_that_moves_to_arm_gets_the_arm_image(account, tmp_path):
    folder = tmp_path / "aws"
    for processor, kind in (("amd64", "m5.large"), ("arm64", "m6g.large")):
        instructions(folder, "--overwrite", head_type=kind, worker_type=kind)
        account.deploy(folder)
        assert account.launch_head(folder, True).image_id == account.images[processor]


@pytest.fixture
def capacity(account, monkeypatch):
    """Limits the instances that EC2 has left of the types in `left`, and records who is `asked`."""
    from moto.ec2.exceptions import EC2ClientError
    from moto.ec2.models import EC2Backend

    state = SimpleNamespace(left={}, asked=[])

    def run_instances(backend, *arguments, original=EC2Backend.run_instances, **options):
        kind = options["instance_type"]
        if kind in state.left:
            state.asked.append(kind)
            if not state.left[kind]:
                raise EC2ClientError("MaxSpotInstanceCountExceeded", "Max spot count exceeded")
            # The emulator grants the least that a request accepts, which for Ray is one.
            state.left[kind] -= 1
        return original(backend, *arguments, **options)

    monkeypatch.setattr(EC2Backend, "run_instances", run_instances)
    return state


def test_what_one_worker_type_lacks_is_asked_of_the_next(account, capacity, tmp_path):
    from ray.autoscaler.node_launch_exception import NodeLaunchException

    instructions(tmp_path / "aws")
    account.deploy(tmp_path / "aws")
    account.launch_head(tmp_path / "aws", True)
    config = json.loads((tmp_path / "aws" / "on-the-head.yaml").read_text())
    worker = config["available_node_types"]["worker"]["node_config"]

    def launch(count):
        return [one.instance_type for one in provider.create_node(worker, {}, count).values()]

    provider = provider_of(config)
    capacity.left = {"c5.xlarge": 3, "m5.xlarge": 2}
    assert launch(2) == ["c5.xlarge", "c5.xlarge"]
    assert launch(2) == ["c5.xlarge", "m5.xlarge"]
    with pytest.raises(NodeLaunchException, match=r"c5.xlarge: Max spot.* m5.xlarge: Max spot"):
        launch(2)
    assert capacity.left == {"c5.xlarge": 0, "m5.xlarge": 0}


def test_a_sweep_tries_each_worker_type_shows_the_quota_once_and_gives_up(
    account, capacity, tmp_path, monkeypatch, caplog
):
    def look(watch, cores, original=workers.WorkerWatch.look):
        # Ray logs its second line for a failure a round later, so one failure would prove little.
        if ray_start.autoscaler_log().read_text().count("with request id") >= 2:
            monkeypatch.setattr(workers, "PATIENCE_MINUTES", 0)
        original(watch, cores)

    folder = tmp_path / "aws"
    instructions(folder)
    account.deploy(folder)
    monkeypatch.setenv("RAY_CLOUD_INSTANCE_ID", account.launch_head(folder, True).id)
    monkeypatch.setenv("RAY_NODE_TYPE_NAME", "head")
    monkeypatch.setenv("RAY_enable_autoscaler_v2", "1")
    # No worker is created, so the autoscaler has none to log in to.
    capacity.left = {"c5.xlarge": 0, "m5.xlarge": 0}
    monkeypatch.setattr(workers, "PATIENCE_MINUTES", 2)
    monkeypatch.setattr(workers.WorkerWatch, "look", look)
    with (
        cluster_head(autoscaling_config=str(folder / "on-the-head.yaml")) as cluster,
        pytest.raises(RunError, match=r"no CPUs.*MaxSpotInstanceCountExceeded.*money"),
    ):
        sweep({"workload.jobs": 10}, address=cluster.address)
    assert set(capacity.asked) == {"c5.xlarge", "m5.xlarge"}
    (warning,) = (message for message in caplog.messages if "could not launch" in message)
    assert "MaxSpotInstanceCountExceeded" in warning


def test_ray_creates_the_head_and_workers_in_the_emulator(account, tmp_path):
    from botocore.exceptions import ClientError
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider

    config = completed_by_ray(configure(tmp_path / "aws"))
    with pytest.raises(ClientError, match="LaunchTemplate"):
        AWSNodeProvider.bootstrap_config(config)

    account.deploy(tmp_path / "aws")
    ec2, image = account.ec2, account.images["amd64"]
    config = AWSNodeProvider.bootstrap_config(config)
    config = AWSNodeProvider.fillout_available_node_types_resources(config)
    provider = provider_of(config)
    calls = set()
    for resource in (provider.ec2, provider.ec2_fail_fast):
        events = resource.meta.client.meta.events
        events.register("before-call.ec2", lambda model, **_: calls.add(f"ec2:{model.name}"))
    for name, kind in config["available_node_types"].items():
        provider.create_node(kind["node_config"], {"ray-user-node-type": name}, 1)

    ids = provider.non_terminated_nodes({})
    nodes = {node.instance_type: node for node in map(ec2.Instance, ids)}
    assert {kind: node.instance_lifecycle for kind, node in nodes.items()} == {
        "m5.large": None,
        "c5.xlarge": "spot",
    }
    assert {node.image_id for node in nodes.values()} == {image}
    assert [kind for kind, node in nodes.items() if node.iam_instance_profile] == ["m5.large"]
    (group,) = {group["GroupId"] for node in nodes.values() for group in node.security_groups}
    rules = ec2.SecurityGroup(group).ip_permissions
    assert [(rule["ToPort"], r["CidrIp"]) for rule in rules for r in rule["IpRanges"]] == [
        (22, "203.0.113.7/32")
    ]
    assert [pair["GroupId"] for rule in rules for pair in rule["UserIdGroupPairs"]] == [group]

    provider.set_node_tags(ids[0], {"ray-node-status": "up-to-date"})
    provider.terminate_nodes(ids)
    assert {ec2.Instance(node).state["Name"] for node in ids} == {"terminated"}
    policy = json.loads((tmp_path / "aws" / "iam-policy.json").read_text())
    allowed = {action for statement in policy["Statement"] for action in statement["Action"]}
    assert "ec2:RunInstances" in calls
    assert calls <= allowed
    assert not any("*" in action for action in allowed)
