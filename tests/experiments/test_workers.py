from types import SimpleNamespace

import pytest

from conflict_sched.errors import RunError
from conflict_sched.experiments.batch import workers
from conflict_sched.experiments.batch.workers import WorkerWatch


def test_the_wait_starts_afresh_whenever_a_worker_has_come(monkeypatch):
    watch = WorkerWatch(None)

    def look(minute, cores):
        monkeypatch.setattr(workers, "time", SimpleNamespace(monotonic=lambda: 60 * minute))
        watch.look(cores)

    for minute, cores in ((0, 0), (19, 0), (30, 4), (40, 0), (59, 0)):
        look(minute, cores)
    with pytest.raises(RunError, match=r"no CPUs for 20 minutes.*ray status"):
        look(60, 0)


def test_each_new_failure_is_shown_once_even_while_other_workers_run(tmp_path, caplog):
    log = tmp_path / "monitor.log"
    log.write_text("INFO -- Failed to launch 1 nodes of type big: last week's\n")
    watch = WorkerWatch(log)
    quota = "INFO -- Failed to launch 2 nodes of type big: over quota\n"
    for text in (quota[:-6], quota[-6:], quota):
        with log.open("a") as file:
            file.write(text)
        watch.look(16)
    log.write_text("Failed to launch 1 node(s) of type big. (Rotated)\n")
    watch.look(16)
    reasons = [message.partition("of type ")[2] for message in caplog.messages]
    assert reasons == ["big: over quota.", "big: (Rotated)."]


def failure(code, words, request):
    """The two lines that Ray's autoscaler logs."""
    start = "Failed to launch 1 nodes of type worker.big"
    return (
        f"INFO node_provider.py:478 -- {start}: Node Launch Exception ({code}): {words}\n"
        f"INFO instance_manager.py:1 -- launch failed with {start} with request id {request}: \n"
    )


def test_a_reason_is_shown_once_however_it_is_worded_and_the_error_has_the_latest(
    tmp_path, caplog, monkeypatch
):
    log = tmp_path / "monitor.log"
    watch = WorkerWatch(log)
    log.write_text(
        failure("Unauthorized", "Encoded message: abc", "1-a")
        + failure("NoCapacity", "None in zone a.", "2-b")
        + failure("Unauthorized", "Encoded message: xyz", "3-c")
    )
    watch.look(0)
    shown = [message.partition("Exception ")[2] for message in caplog.messages[:-1]]
    assert shown == ["(Unauthorized): Encoded message: abc.", "(NoCapacity): None in zone a."]
    monkeypatch.setattr(workers, "PATIENCE_MINUTES", 0)
    with pytest.raises(RunError, match=r"worker\.big: .*\(Unauthorized\): Encoded message: xyz\. "):
        watch.look(0)
