"""The keys in a job's `labels` that do not simply ask for a machine with the same label."""

#: It names a job's data, and a machine need not carry it.
DATASET = "dataset"
#: How the keys of a job's locations begin, in any case.
LOCATION = "workload.geolocate.io"


def is_reserved(key: str) -> bool:
    return key == DATASET or key.lower().startswith(LOCATION)
