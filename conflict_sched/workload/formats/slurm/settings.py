"""What the options of a slurm.conf mean for a scenario, and which of them it cannot follow."""

import math
import re
from collections.abc import Iterator
from typing import Any

from conflict_sched.workload.formats.slurm.entries import Entry, Value

_WEEK = 7 * 86400.0
_NO_DECAY = 100 * 365 * 86400.0

# The SchedulerParameters that are modelled. Outside its range, Slurm uses the default.
_RANGES = {
    "sched_interval": (0, math.inf),
    "batch_sched_delay": (0, math.inf),
    "default_queue_depth": (0, math.inf),
    "bf_interval": (1, 10_800),
    "bf_resolution": (1, 3_600),
    "bf_window": (1, 43_200),
    "bf_max_job_test": (1, 1_000_000),
}
_COUNTS = ("default_queue_depth", "bf_max_job_test")
# Those that bear only on the controller's own load, or on job steps and commands.
_HARMLESS_PARAMETERS = re.compile(
    r"bf_continue|bf_yield_\w+|bf_max_time|max_rpc_cnt|max_sched_time|sched_min_interval"
    r"|build_queue_timeout|max_s\w+_size|\w+_hetjob_steps|step_retry_\w+|\w+_wait_nodes"
    r"|kill_invalid_depend|enable_user_top|nohold_on_prolog_fail|no_env_cache"
)

# Settings that change scheduling, each with a pattern for the values at which it does not.
_OPTIONS = {
    "schedulertype": "sched/(backfill|builtin)",
    "selecttype": "select/(cons_tres|cons_res|linear)",
    "preempttype": "preempt/none",
    "preemptmode": "(?!.*gang).*",  # the other modes need a PreemptType
    "topologyplugin": "topology/(none|default|flat)",
    "prioritytype": "priority/(basic|multifactor)",
    "accountingstorageenforce": "(?!.*(limits|safe|all)).*",
    "licenses": "",
    "suspendtime": "-1|infinite|none",
    "completewait": "0",
    "overtimelimit": "0",
}
_MULTIFACTOR = {
    **{f"priorityweight{factor}": "0" for factor in ("assoc", "jobsize", "partition", "qos")},
    "priorityweighttres": "",
    "priorityflags": "",
    "priorityusageresetperiod": "none",
}
_PARTITION = {
    "oversubscribe": "no|exclusive|force:1",
    "exclusive": "no|node",
    "exclusiveuser": "no",
    "exclusivetopo": "no",
    "lln": "no",
    "maxcpuspernode": "unlimited|infinite",
    "maxcpuspersocket": "unlimited|infinite",
    "qos": "n/a",
    "selecttypeparameters": "",
    "state": "up",
    "tresbillingweights": "",
}


def counts_memory(options: Entry) -> bool:
    default = "" if options.word("selecttype") == "select/linear" else "cr_core_memory"
    return "_memory" in (options.word("selecttypeparameters") or default)


def scenario_keys(options: Entry) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    parameters = _parameters(options)
    for name, value in parameters.items():
        if (number := _in_range(name, value)) is not None:
            seconds = 60.0 * number if name == "bf_window" else float(number)
            keys[f"slurm.{name}"] = number if name in _COUNTS else seconds
    if options.word("schedulertype") == "sched/builtin" or parameters.word("bf_interval") == "-1":
        keys["slurm.bf_max_job_test"] = 0
    if _is_multifactor(options) and (fair_share := options.whole("priorityweightfairshare")):
        keys["schedulers.half_life"] = _period(options, "prioritydecayhalflife") or _NO_DECAY
        keys["slurm.age_weight"] = options.whole("priorityweightage") / fair_share
        keys["slurm.max_age"] = _period(options, "prioritymaxage")
    return keys


def not_modelled(
    options: Entry, nodes: list[Entry], partitions: dict[str, Entry]
) -> tuple[str, ...]:
    found = list(_departures(options, _OPTIONS))
    if _is_multifactor(options):
        found += _departures(options, _MULTIFACTOR)
    for name, value in _parameters(options).items():
        turns_backfill_off = name == "bf_interval" and value.text == "-1"
        modelled = turns_backfill_off or _in_range(name, value) is not None
        if not modelled and not _HARMLESS_PARAMETERS.fullmatch(name):
            found.append(str(value).removesuffix("="))
    if options.word("selecttype") != "select/linear":
        # These hand out whole sockets, ignore CPUs, or choose other nodes.
        usual = r"(?!.*cr_(socket|memory|lln|pack_nodes)).*"
        found += _departures(options, {"selecttypeparameters": usual})
    for partition in partitions.values():
        found += _departures(partition, _PARTITION)
    if len({node.word("weight", "1") for node in nodes}) > 1:
        found += (str(node["weight"]) for node in nodes if "weight" in node)
    return tuple(dict.fromkeys(found))


def _departures(entry: Entry, usual: dict[str, str]) -> Iterator[str]:
    for name, value in entry.items():
        if name in usual and value.text and not re.fullmatch(usual[name], value.word):
            yield str(value)


def _parameters(options: Entry) -> Entry:
    parameters = Entry()
    if listed := options.get("schedulerparameters"):
        for parameter in re.findall(r"[^\s,]+", listed.text):
            name, _, text = parameter.partition("=")
            # Slurm searches the text, and so finds the first of two.
            parameters.setdefault(name.lower(), Value(name, text, listed.where))
    return parameters


def _in_range(name: str, value: Value) -> int | None:
    if name not in _RANGES or value.text == "-1":
        return None
    least, most = _RANGES[name]
    return value.whole() if least <= value.whole() <= most else None


def _is_multifactor(options: Entry) -> bool:
    return options.word("prioritytype", "priority/multifactor") == "priority/multifactor"


def _period(options: Entry, name: str) -> float:
    return min(options[name].seconds(), _NO_DECAY) if name in options else _WEEK
