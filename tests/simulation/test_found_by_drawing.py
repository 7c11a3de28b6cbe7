"""Small cases of faults that only drawn scenarios and the reference simulator showed."""

from tests.simulation.cells import job, simulate


def test_the_audit_passes_a_job_that_requires_a_gpu_model_when_every_machine_is_gone():
    jobs = [job(), job(5.0, gpu_models="T4", gpu_required=True)]
    jobs[0] |= {"gpu_models": "", "gpu_required": False}
    machine = {"cpu": 1, "memory": 1, "gpu_model": "T4"}
    result = simulate(jobs, [machine], events=[(2.0, 0, False)])
    assert result.jobs["status"].tolist() == ["unschedulable"] * 2
