import os
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import settings

# Before anything imports wandb: every address that it knows points at a closed loopback port.
_NOWHERE = "http://127.0.0.1:9"
for _name in [name for name in os.environ if name.startswith(("WANDB_", "SLURM_"))]:
    del os.environ[_name]
os.environ.update(
    WANDB_BASE_URL=_NOWHERE,
    WANDB_APP_URL=_NOWHERE,
    WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL=_NOWHERE,
    WANDB_ERROR_REPORTING="false",
    WANDB_X_DISABLE_STATS="true",
    WANDB_X_DISABLE_MACHINE_INFO="true",
    WANDB_CONFIG_DIR=tempfile.gettempdir() + "/lewis-hydra-no-wandb-config",
    NETRC=os.devnull,
    SLURM_CONF=os.devnull,  # or, without a test cluster, SLURM's commands would look for a real one
    OMP_NUM_THREADS="1",  # tests run side by side
)

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The current folder, with the examples, the tests' own classes and a language."""
    tests = Path(__file__).parent
    for file in (*tests.parent.glob("examples/*.py"), tests / "support/own_classes.py"):
        shutil.copy(file, tmp_path)
    rows = [f"{a},{b},{b} {a} {(a + b) % 4}\n" for a in range(4) for b in range(4)]
    (tmp_path / "given.csv").write_text("a1,a2,message\n" + "".join(rows))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.fixture
def outputs(tmp_path):
    return tmp_path / "outputs"


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A store with four small runs, and their ids by name. Tests change only its copy, `store`."""
    from lewis_hydra.store import Store
    from tests.support.chores import fill_sample  # imports torch

    store = Store.at(tmp_path_factory.mktemp("sample"))
    return store, fill_sample(store)


@pytest.fixture
def store(sample, outputs):
    return sample[0].at(shutil.copytree(sample[0].root, outputs))


@pytest.fixture
def ids(sample):
    return sample[1]


def pytest_collection_modifyitems(items):
    """The files with the most slow tests first, so that none is left to run alone at the end."""
    slow = Counter(item.path for item in items if item.get_closest_marker("slow"))
    longest = ("test_slurm", "test_docs", "test_own_work")
    items.sort(key=lambda item: (item.path.stem not in longest, -slow[item.path]))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs everything but a GPU, so there a skip would hide a broken set-up."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
