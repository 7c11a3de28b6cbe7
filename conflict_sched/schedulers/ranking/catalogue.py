"""This family's policies by name."""

from conflict_sched.schedulers.policy import Policy

_SIMPY, _GPUACS, _GEOLOCATE = "ScheduleSimPy", "GPUACS", "geolocate"

PLACEMENT = (
    Policy("lrp", "ranking.balance:lrp", "The largest share of CPU and memory free", _SIMPY),
    Policy("bra", "ranking.balance:bra", "The most even use of CPU and memory", _SIMPY),
    Policy("dics", "ranking.closeness:dics", "TOPSIS on use, containers and bandwidth", _SIMPY),
    Policy("kcss", "ranking.closeness:kcss", "TOPSIS on use, containers, power, transfer", _SIMPY),
    Policy("odcs", "ranking.cheapest:odcs", "The least run time, transfer and surcharge", _SIMPY),
    Policy("rccs", "ranking.groups:rccs", "The smallest size class, with the right GPU", _SIMPY),
    Policy("ahp", "ranking.host_placement:ahp", "Pairwise comparison of machines", _GPUACS),
    Policy("ahpg", "ranking.host_placement:ahpg", "ahp, on a GPU if there is one", _GPUACS),
    Policy("topsis", "ranking.host_placement:topsis", "The closest to the ideal machine", _GPUACS),
    Policy("location", "ranking.location:location", "Nearest to the job's places", _GEOLOCATE),
    Policy(
        "naive-location", "ranking.location:naive_location", "location, blind to load", _GEOLOCATE
    ),
)
