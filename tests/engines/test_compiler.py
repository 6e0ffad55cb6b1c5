"""Where the kernels are cached, and that the cache changes no result."""

import errno
import fcntl
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import numba
import numpy as np
import pytest

from lewis_hydra.engines.shared import cache, compiler, products
from lewis_hydra.store import Store
from lewis_hydra.store.code import copy_package
from tests.support.commands import QUIET, fingerprint, folders, launch


@pytest.mark.slow
def test_a_sweep_has_the_same_bits_cold_on_two_workers_and_warm_on_one(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    sweep = ["-m", "recipe=robust", "game.i_val=4", "channel.c_len=3", "seed=0,1", *QUIET]
    cold, warm = (
        launch(tmp_path / name, *sweep, "training.max_steps=100", f"workers={workers}")
        for name, workers in (("cold", 2), ("warm", 1))
    )
    assert "compiling the CPU engine" in cold.stderr and "compiling" not in warm.stderr
    first, second = (list(map(fingerprint, folders(tmp_path / name))) for name in ("cold", "warm"))
    assert len(first) == 2 and first == second


def test_each_kind_of_cpu_has_a_cache_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    here = cache._find_folder()
    monkeypatch.setattr(cache, "CPU_FEATURES", "+sse2")
    assert cache._find_folder() != here == tmp_path / here.name


def test_a_read_only_install_caches_at_home_or_else_for_one_process(tmp_path, monkeypatch, caplog):
    mkdir, writable = os.mkdir, [tmp_path / "home", tmp_path / "tmp"]

    def guarded(path, *mode):
        if not any(Path(path).is_relative_to(place) for place in writable):
            raise PermissionError(path)
        mkdir(path, *mode)

    writable[1].mkdir()
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "CPU_FEATURES", "a CPU that has no folder yet")
    monkeypatch.setattr(tempfile, "tempdir", str(writable[1]))
    monkeypatch.setattr(os, "mkdir", guarded)
    monkeypatch.setenv("XDG_CACHE_HOME", str(writable[0]))
    assert cache._find_folder().parent == tmp_path / "home/lewis-hydra" and not caplog.text
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another"))
    assert cache._find_folder().parent == writable[1] and "NUMBA_CACHE_DIR" in caplog.text


def doubled(number):
    return 2 * number


@pytest.fixture
def new_kernel(tmp_path, monkeypatch):
    """Return a function that makes a kernel as a new process would, with a cache of its own."""
    monkeypatch.setattr(cache, "FOLDER", tmp_path)
    monkeypatch.setattr(compiler, "one_at_a_time", cache._Lock())
    cache._warn_once.cache_clear()
    return lambda: compiler.kernel.__wrapped__(doubled)


def was_loaded(kernel):
    assert kernel(21) == 42
    return bool(kernel.stats.cache_hits)


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:99], lambda b: b[:-9] + bytes(9)])
def test_a_damaged_kernel_is_compiled_again_and_named(new_kernel, tmp_path, caplog, damage):
    assert not was_loaded(new_kernel())
    (file,) = tmp_path.glob("*doubled*")
    file.write_bytes(damage(file.read_bytes()))
    assert not was_loaded(new_kernel())
    assert f"{tmp_path} was damaged" in caplog.text
    assert was_loaded(new_kernel())


def test_a_full_disk_is_named_and_fails_no_run(new_kernel, tmp_path, monkeypatch, caplog):
    def full(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    assert not was_loaded(new_kernel())
    assert f"{tmp_path} (No space left on device)" in caplog.text
    assert [file.name for file in tmp_path.iterdir()] == ["lock"]


def test_a_disk_without_locks_makes_nobody_wait(new_kernel, tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    (tmp_path / "lock").touch()  # as a killed process leaves it
    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(cache.time, "sleep", pytest.fail)
    assert not was_loaded(new_kernel())


def test_a_suspended_holder_of_the_lock_is_waited_for_only_once(new_kernel, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "LOCK_SECONDS", 0.2)
    naps = Mock(wraps=cache.time.sleep)
    monkeypatch.setattr(cache.time, "sleep", naps)
    with (tmp_path / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert not was_loaded(new_kernel())
        assert naps.called
        naps.reset_mock()
        assert new_kernel()(0.5) == 1
        assert not naps.called


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_compiles_after_its_parent_did(new_kernel):
    assert not was_loaded(new_kernel())
    child = multiprocessing.get_context("fork").Process(target=new_kernel(), args=(0.5,))
    child.start()
    child.join()
    assert child.exitcode == 0


@pytest.mark.slow
def test_a_stores_copy_of_the_package_finds_the_kernels_compiled(tmp_path):
    code = (
        "import numpy; from lewis_hydra.engines.shared import products as p; "
        "p.clear(numpy.ones(3)); print(p.__file__, len(p.clear.stats.cache_hits))"
    )
    products.clear(np.ones(3))
    copy = copy_package(Store.at(tmp_path))
    done = subprocess.run([sys.executable, "-c", code], cwd=copy, capture_output=True, check=True)
    assert done.stdout.decode().split() == [f"{copy}/lewis_hydra/engines/shared/products.py", "1"]
