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
    assert reasons == ["big: over quota", "big. (Rotated)"]
