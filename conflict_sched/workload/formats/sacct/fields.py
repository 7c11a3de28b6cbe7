"""What one of sacct's values means. An empty one is NaN, and a faulty one a ValueError."""

import re
from math import nan

from conflict_sched.workload.formats.slurm.hosts import count_hosts

_MIB = {"k": 2.0**-10, "": 1.0, "m": 1.0, "g": 2.0**10, "t": 2.0**20, "p": 2.0**30}
_SIZE = re.compile(r"(\d+(?:[.,]\d+)?)([kmgtp]?)([nc?]?)")
#: Some releases of Slurm print a request per CPU as one per node, with this bit set.
_PER_CPU_FLAG = 2**31
PER_JOB, PER_NODE, PER_CPU = range(3)


def count(text: str) -> float:
    """Without --noconvert, sacct writes 1,024 as 1K."""
    if not text:
        return nan
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?)([km]?)", text.lower())):
        raise ValueError("It must be a count.")
    if not match[2] and not re.fullmatch(r"\d+(\.0)?", match[1]):
        raise ValueError("It must be a whole number, without marks between thousands.")
    return round(float(match[1][:30]) * 1024 ** ("", "k", "m").index(match[2]))


def exact_count(text: str) -> float:
    """NaN for a count that sacct has rounded, so that another column gets its turn."""
    return nan if text[-1:].isalpha() else count(text)


def memory(text: str) -> tuple[float, int]:
    """GiB, and whether that is for the job, for each node or for each CPU."""
    if not text:
        return nan, PER_JOB
    if not (match := _SIZE.fullmatch(text.lower())):
        raise ValueError("It must be a size such as 4000M, 16Gn or 2Gc.")
    mib = float(match[1].replace(",", ".")) * _MIB[match[2]]
    if match[3] == "n" and mib >= _PER_CPU_FLAG:
        return (mib - _PER_CPU_FLAG) / 1024, PER_CPU
    return nan if match[3] == "?" else mib / 1024, {"n": PER_NODE, "c": PER_CPU}.get(
        match[3], PER_JOB
    )


def trackable(text: str) -> tuple[float, float, float, float, bool]:
    """Of a list such as cpu=8,mem=2G: CPUs, nodes, GiB, GPUs, and whether it names their type."""
    if not text:
        return nan, nan, nan, nan, False
    if not re.fullmatch(r"[^,=]+=[^,=]+(,[^,=]+=[^,=]+)*", text):
        raise ValueError("It must be a list such as cpu=8,mem=2G,node=1.")
    pairs = dict(pair.strip().split("=") for pair in text.lower().split(","))
    typed = [count(value) for name, value in pairs.items() if name.startswith("gres/gpu:")]
    gpus = count(pairs["gres/gpu"]) if "gres/gpu" in pairs else sum(typed) if typed else nan
    cpus, nodes = (count(pairs.get(name, "")) for name in ("cpu", "node"))
    return cpus, nodes, memory(pairs.get("mem", ""))[0], gpus, bool(typed)


def generic_gpus(text: str) -> float:
    """The GPUs in an older release's list, such as gpu:2 or gpu:v100:2,mic:1."""
    entries = re.findall(r"(?:^|[,:])gpu(?::[^,:]*[a-z][^,:]*)?(?::(\d+))?(?=[,(]|$)", text.lower())
    return sum(float(number or 1) for number in entries) if entries else nan


def hosts(text: str) -> float:
    """How many nodes a list such as a[1-3,7],b2 names."""
    return float(min(count_hosts(text), 2**62)) or nan
