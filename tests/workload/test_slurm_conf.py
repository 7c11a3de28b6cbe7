"""A slurm.conf as a file of machines, and as a site's settings."""

import gzip
import math

import pytest

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.machines import read_machines, read_site
from conflict_sched.workload.formats.slurm import conf_syntax, nodes
from conflict_sched.workload.formats.slurm.nodes import UNCOUNTED_MEMORY
from conflict_sched.workload.formats.slurm.site import Partition, Site

NODE = "NodeName=n1 CPUs=4 RealMemory=8192\n"


@pytest.fixture
def conf(tmp_path):
    def write(text, name="cell.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write


def test_defaults_sets_and_partitions(conf):
    text = r"""
    # NodeName=old CPUs=1
    nodename=default procs=4 REALMEMORY = 8192 Features=slow
    NodeName=n10,n[8-9]  # in no order
    NodeName=DEFAULT CPUs=16
    NodeName=g[01-02] Gres=gpu:a100:2,mps:200 \
        Feature="fast,big" Reason="on loan \#7"
    NodeName=later State=FUTURE
    NodeSet=quick Feature=fast Nodes=n8
    PartitionName=DEFAULT Nodes=ALL
    PartitionName=main
    PartitionName=Small Nodes="quick, n10"
    PartitionName=empty Nodes= State=UP
    """
    assert read_machines(conf(text)).to_dict("list") == {
        "machine": ["g01", "g02", "n8", "n9", "n10"],
        "cpu": [16, 16, 4, 4, 4],
        "memory": [8] * 5,
        "gpu": [2, 2, 0, 0, 0],
        "gpu_model": ["a100", "a100", "", "", ""],
        "partitions": ["Small|main", "Small|main", "Small|main", "main", "Small|main"],
    }


def test_a_node_outside_every_partition_is_left_out(conf):
    text = NODE + "NodeName=login CPUs=2\n"
    assert list(read_machines(conf(text))) == ["machine", "cpu", "memory"]
    assert list(read_machines(conf(text + "PartitionName=a Nodes=n1"))["machine"]) == ["n1"]


@pytest.mark.parametrize(
    ("layout", "cpus"),
    [
        ("", 1),
        ("Sockets=2 CoresPerSocket=6 ThreadsPerCore=2", 24),
        ("Boards=2 SocketsPerBoard=2 CoresPerSocket=3", 12),
        ("Boards=2 Sockets=4 CoresPerSocket=3", 12),
        ("Boards=2 CoresPerSocket=3", 6),
        ("CPUs=12 Sockets=2 CoresPerSocket=6 ThreadsPerCore=2", 12),
        ("CPUs=10 Sockets=2 CoresPerSocket=6", 12),
        ("CPUs=24 ThreadsPerCore=2 CoreSpecCount=2", 20),
        ("CPUs=12 Sockets=2 CoresPerSocket=6 ThreadsPerCore=2 CoreSpecCount=2", 10),
        ("CPUs=16 CpuSpecList=0-1,8 CoreSpecCount=1", 13),
        ("CPUs=2 CpuBind=core Port=7000 Weight=3 RestrictedCoresPerGPU=1 TmpDisk=9", 2),
    ],
)
def test_cpus(conf, layout, cpus):
    assert read_machines(conf(f"NodeName=a {layout}"))["cpu"].item() == cpus


@pytest.mark.parametrize(
    ("text", "gib"),
    [
        ("NodeName=a RealMemory=4096 MemSpecLimit=512", 3.5),
        ("NodeName=a", UNCOUNTED_MEMORY),
        ("SelectTypeParameters=CR_Core\n" + NODE, UNCOUNTED_MEMORY),
        ("SelectType=select/linear\n" + NODE, UNCOUNTED_MEMORY),
        ("SelectType=select/linear\nSelectTypeParameters=CR_Memory\n" + NODE, 8),
    ],
)
def test_memory(conf, text, gib):
    assert read_machines(conf(text))["memory"].item() == gib


@pytest.mark.parametrize(
    ("gres", "count", "model"),
    [
        ("gpu", 1, None),
        ("gpu:3", 3, None),
        ("gpu:t4", 1, "t4"),
        ("gpu:2080:4", 4, "2080"),
        ("gpu:t4:1,gpu:a100:2(S:0,1),shard:8", 3, "a100"),
        ("gpu:1g.5gb:no_consume:7", 7, "1g.5gb"),
        ("bandwidth:lustre:4G", None, None),
    ],
)
def test_gpus(conf, gres, count, model):
    machine = read_machines(conf(f"NodeName=a Gres={gres}")).iloc[0]
    assert (machine.get("gpu"), machine.get("gpu_model")) == (count, model)


def test_includes_are_read_in_place(conf):
    conf("NodeName=a\nInclude more.conf\ninclude last.conf", "parts/blue.conf")
    conf("NodeName=DEFAULT CPUs=3", "parts/more.conf")
    conf("NodeName=b", "last.conf")
    main = conf("ClusterName=blue\nNodeName=DEFAULT CPUs=2\nInclude parts/%c.conf\nNodeName=c")
    assert list(read_machines(main)["cpu"]) == [2, 3, 3]


def test_a_compressed_file_from_windows(tmp_path):
    path = tmp_path / "slurm.conf.gz"
    path.write_bytes(gzip.compress(b"\xef\xbb\xbf# caf\xe9\r\nNodeName=a \\\r\n CPUs=3\r\n"))
    assert read_machines(path)["cpu"].item() == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("NodeName=b CPUs=many", "CPUs is 'many'. It must be a whole number"),
        ("NodeName=b RealMemory=32G", "RealMemory is '32G'"),
        ("NodeName=b RealMemroy=4096", "Did you mean RealMemory"),
        ("NodeName=b CPU=4", "Did you mean CPUs"),
        ("NodeName=b CPUs 4", "cannot read 'CPUs 4'"),
        ('NodeName=b Reason="open', "cannot read"),
        ("NodeName=b[3-1]", "must run upwards"),
        ("NodeName=b[1-3", "list of nodes"),
        ("NodeName=b[1-9999][1-9999]", "limit is 2,000,000"),
        ("NodeName=" + "b" * 300, "at most 255"),
        ("NodeName=n[1-2]", "'n1' is named twice"),
        ("NodeName=b CPUs=2 CoreSpecCount=2", "leaves none"),
        ("NodeName=b RealMemory=9 MemSpecLimit=9", "leaves none"),
        ("NodeName=b Gres=gpu:-1", "Write GPUs as"),
        ("PartitionName=a Nodes=n2", "defines 'n2'"),
        ("PartitionName=a|b Nodes=n1", "partition's name"),
        ("Include absent.conf", "no file .*absent.conf"),
        ("Include cell.txt", "include itself"),
    ],
)
def test_a_bad_line_is_named(conf, line, message):
    with pytest.raises(InputError, match=f"cell.txt, line 2: .*{message}"):
        read_machines(conf(NODE + line))


def test_limits_count_over_the_whole_file(conf, monkeypatch):
    monkeypatch.setattr(nodes, "MAX_NODE_MENTIONS", 25)
    with pytest.raises(InputError, match=r"line 3: .* more than 25 times"):
        read_machines(conf("NodeName=n[0-9]\nPartitionName=a Nodes=ALL\nPartitionName=b Nodes=ALL"))
    monkeypatch.setattr(conf_syntax, "MAX_INCLUDES", 2)
    conf("", "empty.conf")
    with pytest.raises(InputError, match=r"line 3: .* 2 included files"):
        read_machines(conf("Include empty.conf\n" * 3))


def test_no_nodes(conf):
    with pytest.raises(InputError, match="no node that can run jobs"):
        read_machines(conf("ClusterName=blue"))


def test_partitions(conf):
    text = """
    PartitionName=DEFAULT MaxTime=90 MaxNodes=4
    PartitionName=a
    PartitionName=b MaxTime=2-12 MaxNodes=UNLIMITED PriorityTier=5 OverSubscribe=EXCLUSIVE
    PartitionName=c MaxTime=10:01 Exclusive=NODE Priority=3
    PartitionName=d MaxTime=INFINITE Shared=exclusive
    PartitionName=e MaxTime=1-1:30 MaxNodes=1k
    """
    assert read_site(conf(text)) == Site(
        {
            "a": Partition(5400, 4),
            "b": Partition(216_000, math.inf, 5, True),
            "c": Partition(660, 4, 3, True),
            "d": Partition(math.inf, 4, 1, True),
            "e": Partition(91_800, 1024),
        }
    )
    assert read_site(conf("SelectType=select/linear" + text)).partitions["a"].exclusive
    with pytest.raises(InputError, match="line 1: MaxTime is '2 days'"):
        read_site(conf('PartitionName=a MaxTime="2 days"'))


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("", {}),
        (
            "SchedulerParameters=bf_window=120,BF_Interval=5,bf_max_job_test=9,batch_sched_delay=0",
            {
                "bf_window": 7200.0,
                "bf_interval": 5.0,
                "bf_max_job_test": 9,
                "batch_sched_delay": 0.0,
            },
        ),
        ("SchedulerParameters=bf_max_job_test=9,bf_interval=-1", {"bf_max_job_test": 0}),
        ("SchedulerType=sched/builtin", {"bf_max_job_test": 0}),
        ("PriorityType=priority/basic\nPriorityWeightFairshare=10", {}),
        ("PriorityType=priority/multifactor\nPriorityWeightAge=10", {}),
    ],
)
def test_scheduler_keys(conf, text, keys):
    site = read_site(conf(NODE + text))
    assert site == Site(keys={f"slurm.{name}": value for name, value in keys.items()})
    assert [type(value) for value in site.keys.values()] == [type(v) for v in keys.values()]


def test_fair_share(conf):
    text = NODE + "PriorityType=priority/multifactor\nPriorityWeightFairshare=4000\n"
    assert read_site(conf(text)).keys["schedulers.half_life"] == 604_800
    text += "PriorityWeightAge=1000\nPriorityDecayHalfLife=14-0\nPriorityMaxAge=12:00:00"
    assert read_site(conf(text)).keys == {
        "schedulers.half_life": 1_209_600,
        "slurm.age_weight": 0.25,
        "slurm.max_age": 43_200,
    }


def test_what_is_not_modelled_is_listed(conf):
    text = """
    PreemptType=preempt/qos
    TopologyPlugin=topology/none
    PriorityWeightQOS=100
    PriorityWeightJobSize=0
    SchedulerParameters=bf_continue,bf_max_job_user=5,sched_interval=-1,defer
    PartitionName=a OverSubscribe=FORCE:2 State=UP
    PartitionName=b OverSubscribe=FORCE:2
    """
    site = read_site(conf(text))
    assert site.keys == {}
    assert site.not_modelled == (
        "PreemptType=preempt/qos",
        "PriorityWeightQOS=100",
        "bf_max_job_user=5",
        "sched_interval=-1",
        "defer",
        "OverSubscribe=FORCE:2",
    )


def test_the_example(examples):
    machines = read_machines(examples / "slurm.conf")
    assert list(machines["partitions"]) == ["gpu", "main", "main"]
    assert read_site(examples / "slurm.conf").not_modelled == ()
    assert read_site(examples / "machines.csv") == Site()


def test_a_recorded_run(shared):
    folder = shared("cases/real/slurm-split-fast-1")
    machines = read_machines(folder / "slurm.conf")
    assert list(machines.pop("partitions")) == ["main", "main", "main", "small"]
    assert machines.equals(read_machines(folder / "machines.csv"))
    assert read_site(folder / "slurm.conf").keys["slurm.sched_interval"] == 1
