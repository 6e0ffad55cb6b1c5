"""A folder of figures and tables keeps what a user has there."""

from lewis_hydra.analysis.saving import write_files


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*.svg")}


def test_only_files_that_are_as_we_wrote_them_are_replaced(tmp_path, caplog):
    (tmp_path / "theirs.svg").write_bytes(b"drawn by hand")
    write_files(tmp_path, {"a.svg": b"1", "figures/b.svg": b"1", "earlier.svg": b"1"})
    write_files(tmp_path, {"a.svg": b"2"})
    assert not caplog.text
    (tmp_path / "figures/b.svg").write_bytes(b"edited")
    write_files(tmp_path, {"a.svg": b"3", "figures/b.svg": b"3", "theirs.svg": b"3"})
    (tmp_path / "figures/b.svg").write_bytes(b"edited again")
    write_files(tmp_path, {"figures/b.svg": b"4", "earlier.svg": b"4"})
    assert contents(tmp_path) == {
        "a.svg": b"3",
        "theirs.svg": b"3",
        "figures/b.svg": b"4",
        "earlier.svg": b"4",
        "kept-1/theirs.svg": b"drawn by hand",
        "kept-1/figures/b.svg": b"edited",
        "kept-2/figures/b.svg": b"edited again",
    }
    assert "kept-2: figures/b.svg" in caplog.text
