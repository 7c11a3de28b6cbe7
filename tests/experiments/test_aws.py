import json
import platform
import runpy
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from conflict_sched.cli.aws import app
from conflict_sched.errors import InputError
from conflict_sched.experiments.aws.build import PACKAGE

pytest.importorskip("boto3")

OPTIONS = {
    "--region": "us-east-1",
    "--bucket": "my-results",
    "--ssh-from": "203.0.113.7",
    "--worker-type": "c5.xlarge,m5.xlarge",
    "--head-type": "m5.large",
    "--max-workers": "3",
}


def configure(folder, **changes):
    options = OPTIONS | {f"--{key.replace('_', '-')}": value for key, value in changes.items()}
    arguments = [word for pair in options.items() for word in pair]
    result = CliRunner().invoke(app, [*arguments, "--out", str(folder)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return yaml.safe_load((folder / "cluster.yaml").read_text())


def completed_by_ray(config):
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(config)
    validate_config(config)
    return config


def test_launcher_is_valid_and_keeps_none_of_the_unsafe_defaults(tmp_path):
    config = completed_by_ray(configure(tmp_path / "aws"))
    text = json.dumps(config)
    assert "0.0.0.0" not in text
    assert "ray-wheels" not in text
    assert f"--python {platform.python_version()} " in text
    assert config["provider"]["cache_stopped_nodes"] is False
    assert "availability_zone" not in config["provider"]


def test_examples_in_deploy_are_current_and_valid():
    folder = Path(__file__).parents[2] / "deploy"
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


def test_ray_creates_the_head_and_workers_in_the_emulator(aws, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # Ray saves a new SSH key there
    from botocore.exceptions import ClientError
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider

    config = completed_by_ray(configure(tmp_path / "aws"))
    with pytest.raises(ClientError, match="LaunchTemplate"):
        AWSNodeProvider.bootstrap_config(config)

    # The emulator lacks Canonical's parameter for the current Ubuntu image.
    ec2 = aws.resource("ec2")
    image = next(iter(ec2.images.all())).id
    aws.client("ssm").put_parameter(Name="ubuntu", Value=image, Type="String")
    stack = json.loads((tmp_path / "aws" / "stack.json").read_text())
    stack["Parameters"]["Image"]["Default"] = "ubuntu"
    aws.client("cloudformation").create_stack(
        StackName="conflict-sched",
        TemplateBody=json.dumps(stack),
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )
    config = AWSNodeProvider.bootstrap_config(config)
    config = AWSNodeProvider.fillout_available_node_types_resources(config)
    provider = AWSNodeProvider(config["provider"], config["cluster_name"])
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
        "m5.xlarge": "spot",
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
