"""Disneyland's protobuf messages, in files where each message follows its length as a varint.

The classes are built when first needed, so no generated code ties us to one protobuf release.
"""

import io
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from conflict_sched.errors import InputError
from conflict_sched.folders import check_file, whole_file
from conflict_sched.workload.limits import MAX_JOBS
from conflict_sched.workload.parsing.tables import reading

JOBS_FILE, WORKERS_FILE = "jobs.pb", "workers.pb"
#: The resource through which a container holds a machine whole. Each machine has 1.
TENANCY = "tenancy"
#: The members of a Quotum's oneof Q, with the limits that they are in a scenario.
QUOTA_FIELDS = {
    "CpuHoursRatio": "cpu_share",
    "CpuHoursAbs": "cpu_hours",
    "RamHoursAbs": "memory_hours",
    "RamHoursRatio": "memory_share",
}

_SCHEMA = """
name: "schedulers.proto" package: "schedulers" syntax: "proto3"
message_type {
  name: "Quotum" oneof_decl { name: "Q" }
  field { number: 1 name: "ProjectRatio" type: TYPE_FLOAT }
  field { number: 10 name: "CpuHoursRatio" type: TYPE_FLOAT oneof_index: 0 }
  field { number: 11 name: "CpuHoursAbs" type: TYPE_FLOAT oneof_index: 0 }
  field { number: 12 name: "RamHoursAbs" type: TYPE_FLOAT oneof_index: 0 }
  field { number: 13 name: "RamHoursRatio" type: TYPE_FLOAT oneof_index: 0 }
}
message_type {
  name: "Organization"
  field { number: 1 name: "Name" type: TYPE_STRING }
  field { number: 2 name: "Quota" type: TYPE_MESSAGE type_name: ".schedulers.Quotum" }
}
message_type {
  name: "ResourceVolume"
  field { number: 1 name: "Id" type: TYPE_UINT64 }
  field { number: 2 name: "CPU" type: TYPE_UINT32 }
  field { number: 3 name: "GPU" type: TYPE_UINT32 }
  field { number: 4 name: "RAMmb" type: TYPE_UINT32 }
  field { number: 5 name: "TimePeriod" type: TYPE_UINT64 }
  field { number: 6 name: "Owner" type: TYPE_MESSAGE type_name: ".schedulers.Organization" }
  field { number: 7 name: "Param" type: TYPE_UINT64 }
}
message_type {
  name: "Decision"
  field { number: 1 name: "JobIdx" type: TYPE_UINT64 }
  field { number: 2 name: "WorkerIdx" type: TYPE_UINT64 }
  field { number: 3 name: "CoresNum" type: TYPE_UINT32 }
}
message_type {
  name: "InputParamVector"
  field { number: 1 name: "Param" type: TYPE_UINT64 label: LABEL_REPEATED }
}
"""


def _library() -> ModuleType:
    try:
        from google.protobuf import proto
    except ImportError:
        raise InputError(
            "Protobuf messages need protobuf 5.28 or later. "
            "Install the extra with: pip install 'conflict_sched[protobuf]'"
        ) from None
    return proto


@cache
def message_class(name: str) -> Any:
    _library()
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

    # A pool of our own cannot clash with classes that the user generated from the same schema.
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"schedulers.{name}"))


def read_messages(path: Path, name: str) -> Iterable[Any]:
    proto, kind = _library(), message_class(name)
    from google.protobuf.message import DecodeError

    with reading(path):
        stream = io.BytesIO(path.read_bytes())
    for number in range(1, MAX_JOBS + 2):
        try:
            message = proto.parse_length_prefixed(kind, stream)
        except (DecodeError, ValueError, OverflowError):
            raise InputError(
                f"{path}, message {number} is cut off or is not a {name}. "
                "Each message must be binary, and follow its length as a varint."
            ) from None
        if message is None:
            return
        yield message
    raise InputError(f"{path} has more than the limit of {MAX_JOBS:,} messages.")


def encode(messages: Iterable[Any]) -> bytes:
    proto, stream = _library(), io.BytesIO()
    for message in messages:
        proto.serialize_length_prefixed(message, stream)
    return stream.getvalue()


def write_files(contents: dict[Path, bytes], overwrite: bool) -> None:
    for path in contents:
        check_file(path, overwrite)
    for path, content in contents.items():
        try:
            with whole_file(path) as fresh:
                fresh.write_bytes(content)
        except OSError as error:
            raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
