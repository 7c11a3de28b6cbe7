"""What sinfo and scontrol print, as a file of machines."""

import math

import pandas as pd
import pytest

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.machines import read_machines, read_site
from conflict_sched.workload.formats.slurm.site import Partition, Site

CELL = {"machine": ["a2", "a10"], "cpu": [8, 8], "memory": [2, 2], "partitions": ["x|y", "x"]}
LONG = """Mon Mar  3 08:00:00 2025
NODELIST NODES PARTITION   STATE CPUS S:C:T MEMORY TMP_DISK WEIGHT AVAIL_FE REASON
a10          1        x* drained 8    2:4:1   2048        0      1  big,old fan, or its cable
a2           1         y    idle 8    2:4:1   2048        0      1   (null) none
a2           1        x*    idle 8    2:4:1   2048        0      1   (null) none
a3           1        x*  future 8    2:4:1   2048        0      1   (null) none
"""
GROUPED = """PARTITION NODES CPUS MEMORY GRES NODELIST
x* 2 8 2048 (null) a[2,10]
y 1 8 2048 (null) a2
z 0 0 0 (null)
"""
QUOTED = 'NODELIST,CPUS,MEMORY,PARTITION\n"a[2,10]",8,2048,x\n,,,\na2,8,2048,y\n'
SCONTROL = """NodeName=a2 Arch=x86_64 CoresPerSocket=5
   CPUAlloc=0 CPUEfctv=8 CPUTot=10 CPULoad=0.01
   Gres=(null)
   OS=Linux 5.14 #1 SMP Mon Jan 1
   RealMemory=3072 AllocMem=0 Sockets=2 Boards=1
   CoreSpecCount=2 CPUSpecList=4,9 MemSpecLimit=1024
   State=IDLE+DRAIN ThreadsPerCore=1
   Partitions=x,y
   AllocTRES=
   Reason=swap with NodeName=a7 [root@2025-03-03T08:00:00]

NodeName=a10 CoresPerSocket=5
   CPUAlloc=0 CPUTot=10
   RealMemory=2048 Sockets=1
   CoreSpecCount=1
   State=IDLE ThreadsPerCore=2
   Partitions=x
"""


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / "nodes.txt"
        path.write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    "text",
    [LONG, GROUPED, QUOTED, SCONTROL, SCONTROL.replace("\n   ", " ")],
    ids=["long", "grouped", "quoted", "scontrol", "scontrol-o"],
)
def test_each_form_gives_the_same_cell(file, text):
    assert read_machines(file(text)).to_dict("list") == CELL


def test_sinfo_in_a_workbook_is_still_in_mib(tmp_path):
    path = tmp_path / "nodes.xlsx"
    pd.DataFrame({"NODELIST": ["a1"], "CPUS": [8], "MEMORY": [512]}).to_excel(path, index=False)
    assert read_machines(path).to_dict("list") == {"machine": ["a1"], "cpu": [8], "memory": [0.5]}


def test_the_advised_command_gives_gpus_and_limits(file):
    path = file(
        "NODELIST|CPUS|MEMORY|GRES|PARTITION|TIMELIMIT|PRIO_TIER|OVERSUBSCRIBE\n"
        "g1|8|1024|gpu:t4:2(S:0-1)|gpu|1-00:00:00|2|EXCLUSIVE\n"
        "g1|8|1024|gpu:t4:2(S:0-1)|test|30:00|1|FORCE:4\n"
        "n1|8|1024|(null)|main*|infinite|1|NO\n"
    )
    assert read_machines(path)[["gpu", "gpu_model"]].to_numpy().tolist() == [[2, "t4"], [0, ""]]
    assert read_site(path) == Site(
        {
            "gpu": Partition(86_400, math.inf, 2, True),
            "test": Partition(1800),
            "main": Partition(),
        },
        not_modelled=("OverSubscribe=FORCE:4",),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\nx* up 5:00 2 idle a[1-2]", "sinfo -N -o"),
        ("NODELIST CPUS MEMORY\na[1-2] 8+ 2048", r"line 2: CPUS is '8\+'.*sinfo -N -o"),
        ("NODELIST NODES CPUS MEMORY\na1 2 8 2048", "line 2: .*cut short"),
        ("NODELIST CPUS MEMORY\na1 82048", "line 2 has 2 values"),
        ("NODELIST;CPUS;MEMORY\na1;8;32.000", "line 2: MEMORY is '32.000'"),
        ("HOSTNAMES;CPUS;MEMORY\na1;8;2048\na1;4;2048", "line 3: .*another size"),
        ("HOSTNAMES;CPUS;MEMORY\nlocalhost;8;2048", "may share that host"),
        ("NODELIST CPUS MEMORY\n", "no node"),
        ("hostnames,cpu,memory\na1,8,512", "MiB or in GiB"),
        (SCONTROL[: SCONTROL.index("   RealMemory=2048")], "line 12: .*no RealMemory"),
    ],
)
def test_refusals(file, text, message):
    with pytest.raises(InputError, match=f"nodes.txt.*{message}"):
        read_machines(file(text))


def test_a_table_may_have_partitions(file):
    path = file('machine,cpu,MEMORY,partitions\na,1,64,x | y\nb,1,64,"x*,z"\nc,1,64,\nd,1,64,7')
    machines = read_machines(path)
    assert list(machines) == ["machine", "cpu", "memory", "partitions"]
    assert list(machines["partitions"]) == ["x|y", "x|z", "", "7"]
    assert list(machines["memory"]) == [64] * 4


@pytest.mark.parametrize("name", ["machines.csv", "renamed.csv"])
def test_megabytes_are_not_taken_for_gib(shared, name):
    machines = read_machines(shared("faults/sinfo-as-machines") / name)
    assert machines[["cpu", "memory"]].to_numpy().tolist() == [[8, 31.25]]
