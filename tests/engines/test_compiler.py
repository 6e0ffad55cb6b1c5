"""Where the kernels are cached, and that the cache changes no result."""

import os
import tempfile
from pathlib import Path

import numba
import pytest

from lewis_hydra.engines.shared import cache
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
