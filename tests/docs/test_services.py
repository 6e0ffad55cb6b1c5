"""The guide's pages on SLURM and W&B run as typed, against a cluster and a server on loopback."""

import pytest

from tests.support import slurm
from tests.support.commands import results
from tests.support.pages import run_page
from tests.support.wandb_service import serving

CLUSTER, WANDB = "docs/guide/cluster.md", "docs/guide/wandb.md"
pytestmark = pytest.mark.slow


@pytest.mark.slurm
@pytest.mark.parametrize("page", [CLUSTER])
def test_the_page_runs_on_a_cluster(page, tmp_path):
    if reason := slurm.why_unavailable():
        pytest.skip(reason)
    with slurm.running_cluster() as cluster:
        printed = run_page(page, tmp_path, cluster.env)
        cluster.drain()
        done = [row for row in results(tmp_path / "outputs") if row["status"] == "done"]
    assert "submitted 4 runs in 1 job" in printed and "cancelled 1 job" in printed
    assert sum(row["seed"] < 2 for row in done) == 4 and len(done) < 12


@pytest.mark.parametrize("page", [WANDB])
def test_the_page_runs_against_a_server(page, tmp_path):
    with serving() as service:
        run_page(page, tmp_path, service.env)
    assert sorted(run.config["seed"] for run in service.runs.values()) == [0, 1]
    assert all(run.fields["project"] == "my-study" and run.history for run in service.runs.values())
    assert len(service.views) == 1
