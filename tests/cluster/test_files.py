"""The files in cluster/. Nothing here starts a Ray, and AWS is moto, inside this process."""

import json
import re
import tomllib

import pytest
import yaml

from gele_ray.cluster.autoscaler import startable_nodes
from gele_ray.schedule.cost.resources import NodeType
from tests.support import ROOT


def load(name):
    return yaml.safe_load((ROOT / "cluster" / name).read_text())


@pytest.fixture
def prepared(monkeypatch, tmp_path):
    from ray.autoscaler._private.util import prepare_config, validate_config

    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("HOME", str(tmp_path))

    def prepare(name):
        validate_config(config := prepare_config(load(name)))
        return config

    return prepare


@pytest.mark.parametrize("name", ["gpu.yaml", "local.yaml"])
def test_ray_accepts_the_file_and_none_of_its_unsafe_defaults_is_left(prepared, name):
    config = prepared(name)
    assert all((ROOT / path).exists() for path in config["file_mounts"].values())
    for kind in ("head", "worker"):
        commands = " ".join(config[f"{kind}_setup_commands"] + config[f"{kind}_start_ray_commands"])
        assert "RAY_ADDRESS=auto GELE_RAY_RESULTS=" in commands
        assert not re.search(r"0\.0\.0\.0|ray-wheels|pip install", commands)
    assert "--dashboard-host=127.0.0.1" in config["head_start_ray_commands"][-1]


def add_a_vpc_that_ray_prefers(ec2, region):
    """Ray takes the VPC of the public subnet in the last zone."""
    for subnet in ec2.describe_subnets()["Subnets"]:
        if subnet["AvailabilityZone"] == f"{region}f":
            ec2.delete_subnet(SubnetId=subnet["SubnetId"])
    vpc = ec2.create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.1.0.0/24", AvailabilityZone=f"{region}f")
    ec2.modify_subnet_attribute(
        SubnetId=subnet["Subnet"]["SubnetId"], MapPublicIpOnLaunch={"Value": True}
    )


def test_the_aws_bootstrap_takes_the_stacks_group_and_roles_and_launches_spot_workers(prepared):
    import boto3
    from moto import mock_aws
    from ray.autoscaler._private.aws.config import bootstrap_aws
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider

    config = prepared("gpu.yaml")
    region = config["provider"]["region"]
    with mock_aws():
        given = {"Bucket": "my-bucket", "SshFrom": "203.0.113.7/32"}
        ec2, stacks = boto3.client("ec2", region), boto3.client("cloudformation", region)
        add_a_vpc_that_ray_prefers(ec2, region)
        stacks.create_stack(
            StackName="gele-ray",
            TemplateBody=(ROOT / "cluster/aws-stack.yaml").read_text(),
            Parameters=[{"ParameterKey": k, "ParameterValue": v} for k, v in given.items()],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        with pytest.raises(AssertionError):
            bootstrap_aws(config)  # as it is shipped, with the id not filled in
        (output,) = stacks.describe_stacks()["Stacks"][0]["Outputs"]
        edited = json.dumps(config).replace("sg-YOUR-GROUP", output["OutputValue"])
        config = bootstrap_aws(json.loads(edited))
        groups = ec2.describe_security_groups()["SecurityGroups"]
        assert {own["GroupName"] for own in groups} == {"default", "gele-ray"}
        provider = AWSNodeProvider(config["provider"], "gele-ray")
        image = ec2.describe_images()["Images"][0]["ImageId"]  # moto has not got AWS's own
        for kind, node in config["available_node_types"].items():
            provider.create_node({**node["node_config"], "ImageId": image}, {"kind": kind}, 1)
        nodes = {
            next(tag["Value"] for tag in node["Tags"] if tag["Key"] == "kind"): node
            for found in ec2.describe_instances()["Reservations"]
            for node in found["Instances"]
        }
        (group,) = ec2.describe_security_groups(GroupNames=["gele-ray"])["SecurityGroups"]
        provider.terminate_node(nodes["head"]["InstanceId"])
        assert provider.is_terminated(nodes["head"]["InstanceId"])
        states = ec2.describe_instances(InstanceIds=[nodes["head"]["InstanceId"]])
        assert states["Reservations"][0]["Instances"][0]["State"]["Name"] == "terminated"

    lifecycles = {kind: node.get("InstanceLifecycle") for kind, node in nodes.items()}
    assert lifecycles == {"head": None, "gpu": "spot", "cpu": "spot"}
    for kind, node in nodes.items():
        assert [own["GroupId"] for own in node["SecurityGroups"]] == [group["GroupId"]]
        role = "gele-ray-head" if kind == "head" else "gele-ray-worker"
        assert node["IamInstanceProfile"]["Arn"].endswith(role)
    outside = [
        (p.get("FromPort"), r["CidrIp"]) for p in group["IpPermissions"] for r in p["IpRanges"]
    ]
    assert outside == [(22, "203.0.113.7/32")]


def test_the_ray_job_names_the_pinned_ray_and_the_image_holds_what_it_runs():
    job, image = load("rayjob.yaml")["spec"], (ROOT / "cluster/Dockerfile").read_text()
    assert f"ray=={job['rayClusterSpec']['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
    copied = [name for line in re.findall(r"^COPY (.+) \S+$", image, re.M) for name in line.split()]
    assert all((ROOT / name).exists() for name in copied)
    study = job["entrypoint"].split()[-1]
    assert (ROOT / study).is_file() and study.partition("/")[0] in copied


@pytest.mark.parametrize("name", ["install.sh", "Dockerfile"])
def test_a_node_gets_the_extras_that_its_work_may_need(name):
    (extras,) = re.findall(r"-e \S*\[([\w,]+)\]", (ROOT / "cluster" / name).read_text())
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (
        {"datasets", "elmo", "serve"} <= {*extras.split(",")} <= {*project["optional-dependencies"]}
    )


def test_the_ray_job_declares_the_nodes_of_its_worker_group(monkeypatch):
    spec = load("rayjob.yaml")["spec"]["rayClusterSpec"]
    for variable in spec["headGroupSpec"]["template"]["spec"]["containers"][0]["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    (group,) = spec["workerGroupSpecs"]
    limits = group["template"]["spec"]["containers"][0]["resources"]["limits"]
    expected = NodeType(int(limits["cpu"]), int(limits["nvidia.com/gpu"]), group["maxReplicas"])
    assert startable_nodes.__wrapped__() == [expected]
