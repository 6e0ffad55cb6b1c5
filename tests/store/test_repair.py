"""Whatever is done to one file of a store, a command is right or names it, and a launch repairs."""

import json
import os
import random
import re
import shutil

import pytest

import lewis_hydra
from lewis_hydra.store import Store, sweeps
from lewis_hydra.store.claims import reserve
from lewis_hydra.store.code import load_files, user_code_digests
from lewis_hydra.store.formats import decode_result
from lewis_hydra.store.owners import LiveOwners, Owner
from lewis_hydra.store.repair import examine
from tests.support.commands import ROOT, fingerprint
from tests.support.stores import Said, command, contents, launch_here, quick, until

OWN = """
from torch import nn

class Receiver(nn.Linear):
    def __init__(self, i_att, i_val, c_voc, c_len):
        super().__init__(c_len * c_voc, i_att * i_val)

    def forward(self, message):
        return 1.5 * super().forward(message.flatten(1)).unflatten(1, (2, -1))
"""


def one_of(pattern, change):
    def damage(data, draw):
        at = draw.choice([match.start() for match in re.finditer(pattern, data)])
        return data[:at] + change(data[at]) + data[at + 1 :]

    return damage


def zeroed(data, draw):
    at = draw.randrange(len(data))
    return (data[:at] + bytes(512) + data[at + 512 :])[: len(data)]


DAMAGES = {
    "emptied": lambda data, draw: b"",
    "cut": lambda data, draw: data[: draw.randrange(1, len(data) - 1)],
    "cut at a line end": lambda data, draw: data[: data.rfind(b"\n", 0, -1) + 1],
    "zeroed": zeroed,
    "a digit": one_of(rb"\d", lambda digit: b"%d" % ((digit - 47) % 10)),
    "a letter": one_of(rb"[a-y]", lambda letter: bytes([letter + 1])),
    "{}": lambda data, draw: b"{}\n",
    "deleted": None,
    "copied": None,
}


def inflict(kind, path, draw):
    if kind == "deleted":
        path.unlink()
    elif kind == "copied":
        shutil.copy(path, path.with_stem(path.stem + " copy"))
    else:
        path.write_bytes(DAMAGES[kind](path.read_bytes(), draw))


class Case:
    """A finished run, an interrupted one, a skipped one and a queued one, with a user's code."""

    def __init__(self, home):
        (home / "brittle.py").write_text(OWN)
        self.store = Store.at(home / "outputs")
        own = {"agent.receiver": {"_target_": "brittle.Receiver"}}
        self.configs = [quick(own), quick(own, seed=1), quick({"channel.c_len": 1})]
        (self.done,) = self.launch(self.configs[:1])
        self.stopped, skipped = self.launch(self.configs[1:], until(5))
        self.folders = [self.done, self.stopped, skipped]
        (queued,) = self.launch([quick(seed=2)], until(1))
        reserve(queued, Owner.new(self.store), LiveOwners(self.store))
        runs = frozenset({self.done.run_id})
        sweeps.record(self.store, sweeps.Sweep("trial", "launch -m", "2026-01-01", None, runs))
        self.queued, self.backup = queued, shutil.copytree(self.store.root, home / "backup")

    def launch(self, configs, *watcher):
        return launch_here(self.store, configs, *watcher)

    def reset(self):
        shutil.rmtree(self.store.root)
        shutil.copytree(self.backup, self.store.root)

    def files(self):
        paths = (self.store.root / name for name in sorted(contents(self.backup)))
        return [p for p in paths if self.queued.path not in p.parents and p.suffix != ".pyc"]


def readers(store, run, other):
    """Everything that reads a store, each as a function that returns what the user gets."""
    root = store.root

    def opened():
        it = lewis_hydra.load_run(run, root, trust_code=True)
        return it.config, it.result, it.history, it.listen([[0, 1, 2], [4, 3, 0]]).tolist()

    def merged():
        shutil.rmtree(copy := root.with_name("merged"), ignore_errors=True)
        said = command("merge", root, copy, code=None)
        folder = Store.at(copy).folders().get(run)
        return said._replace(out=folder and fingerprint(folder.path))

    return {
        "status": lambda: command("status", root, code=None),
        "results": lambda: command("results", root, "--format=csv", "--sweep=trial", code=None),
        "compare": lambda: command(
            "compare", root, "--by=c_len", "--metric=topsim", "--format=csv", code=None
        ),
        "diff": lambda: command("diff", run, other, root, code=None),
        "show": lambda: command("show", run, root, code=None),
        "merge": merged,
        "run": opened,
        "language": lambda: [store.find(run).read(f"language{x}.csv") for x in ("", "_test")],
        "history so far": lambda: store.find(other).history(),
    }


def ask(reader, caplog):
    """The answer, and all that was said with it."""
    caplog.clear()
    try:
        answer = reader()
    except lewis_hydra.UserError as error:
        return None, f"{error} {caplog.text}"
    if isinstance(answer, Said):
        return (answer.code, answer.out), f"{answer.out} {answer.err}"
    return answer, caplog.text


def is_only_a_note(path, kind):
    """Who held an unfinished run, and how far it got: without it, the store is still sound."""
    holder = path.parent.name in ("claims", "owners")
    lost = holder or path.name == "checkpoint.safetensors" or path.parent.name == "sweeps"
    return lost if kind == "deleted" else holder and kind in ("a digit", "a letter")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(home := tmp_path_factory.mktemp("damage"))
        patch.setattr("os.fsync", lambda descriptor: None)  # hundreds of launches
        case = Case(home)
        case.computed = [fingerprint(folder.path) for folder in case.launch(case.configs[:2])]
        yield case


@pytest.mark.slow
@pytest.mark.parametrize("kind", DAMAGES)
def test_damage_to_any_one_file_is_named_and_then_repaired(case, kind, caplog):
    draw, store = random.Random(kind), case.store
    reading = readers(store, case.done.run_id, case.stopped.run_id)
    case.reset()
    right = {name: ask(reader, caplog)[0] for name, reader in reading.items()}
    assert None not in right.values() and len(case.files()) > 20
    for path in case.files():
        if (path.name, kind) == ("store.json", "a digit"):  # then it is of a newer format
            continue
        case.reset()
        inflict(kind, path, draw)
        before = set(contents(case.done.path).values())
        culprit = str(path.parent if store.code in path.parents else path)
        for name, reader in reading.items():
            answer, said = ask(reader, caplog)
            excused = is_only_a_note(path, kind) and name not in ("run", "language")
            assert answer == right[name] or culprit in said or excused, (path, name, said)

        # Each run is launched if the file is its own, and the finished one if it is nobody's.
        index = next((i for i, f in enumerate(case.folders) if f.path in path.parents), 0)
        (folder,) = case.launch([case.configs[index]])
        assert index == 2 or fingerprint(folder.path) == case.computed[index], path
        assert before <= set(contents(store.root).values()), path  # if only in the trash
        assert all(load_files(store, name) for name in user_code_digests(store))
        said = command("status", store.root)
        assert "1 skipped" in said.out and f"{1 + (index == 1)} done" in said.out
        of_another_launch = path.parent in (store.owners, store.root / "sweeps")
        assert not said.err or of_another_launch, path


def test_no_changed_byte_of_a_result_goes_unnoticed(case):
    case.reset()
    data, run = (case.done.path / "result.json").read_bytes(), case.done.run_id
    assert decode_result(data, run)
    for place in (place for place, byte in enumerate(data) if chr(byte).isalnum()):
        changed = data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        assert decode_result(changed, run) in (None, decode_result(data, run)), place


RELEASED = ROOT / "tests/data/store-interrupted"


@pytest.mark.parametrize("kind", ["emptied", "cut", "deleted"])
def test_a_run_without_checksums_is_checked_as_far_as_it_can_be(outputs, kind, caplog):
    (sound,) = (path.parent for path in RELEASED.glob("runs/*/result.json"))
    for name in (path.name for path in sorted(sound.glob("*.*"))):
        shutil.rmtree(outputs, ignore_errors=True)
        store = Store.at(shutil.copytree(RELEASED, outputs))
        folder = store.find(sound.name)
        assert examine(folder, LiveOwners(store)) == ("done", None)
        inflict(kind, folder.path / name, random.Random(name))
        assert str(folder.path / name) in examine(folder, LiveOwners(store)).damage


def test_a_released_config_must_hash_to_its_id(outputs):
    store = Store.at(shutil.copytree(RELEASED, outputs))
    path = store.find("b3a6983b899f").path / "config.json"
    record = json.loads(path.read_text())
    path.write_text(json.dumps(record))  # its spacing does not count
    assert "4 runs" in command("status", outputs).out
    record["config"]["optimizer"]["lr"] = 0.03
    path.write_text(json.dumps(record, indent=1))
    said = command("status", outputs)
    assert "3 runs" in said.out and f"{path} was changed" in said.err


@pytest.mark.parametrize("name", ["{}.old", "{} copy", "{}-2", "old-{}", "a-{:.12}", "backup"])
def test_a_copied_folder_counts_once(case, name):
    case.reset()
    right = command("results", case.store.root).out
    copy = case.store.runs / name.format(case.done.run_id if ":" in name else case.done.path.name)
    shutil.copytree(case.done.path, copy)
    said = command("results", case.store.root)
    assert said.out == right and str(copy) in said.err
    assert case.store.find(case.done.run_id) == case.done


def test_another_runs_file_does_not_pass(case):
    case.reset()
    done, other = case.launch(case.configs[:2])
    for name in ("config.json", "agents.safetensors", "history.jsonl", "result.json"):
        own = (done.path / name).read_bytes()
        shutil.copy(other.path / name, done.path)
        assert str(done.path / name) in examine(done, LiveOwners(case.store)).damage
        (done.path / name).write_bytes(own)


def test_damage_that_leaves_size_and_time_alone_is_repaired_once_it_was_met(case):
    case.reset()
    path, live_owners = case.done.path / "language.csv", LiveOwners(case.store)
    times = path.stat()
    inflict("a digit", path, random.Random(0))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(lewis_hydra.UserError, match=r"language\.csv is damaged"):
        case.done.read(path.name)
    assert examine(case.done, live_owners).state == "new"


def test_a_cut_language_is_neither_rescored_nor_learnt(case):
    case.reset()
    inflict("cut at a line end", path := case.done.path / "language.csv", None)
    before = case.done.result()
    assert str(path) in command("rescore", case.store.root, "--metrics=all", code=None).err
    with pytest.raises(lewis_hydra.UserError, match=r"language\.csv is damaged"):
        case.launch([quick(parent=case.done.run_id)])
    assert case.done.result() == before


def test_a_released_checkpoint_with_a_misspelt_tensor_is_given_up(outputs, caplog):
    store = Store.at(shutil.copytree(RELEASED, outputs))
    folder = store.find("fdeb01c92e2b")
    path = folder.path / "checkpoint.safetensors"
    path.write_bytes(path.read_bytes().replace(b"optimizer.mean.0", b"optimizer.meen.0"))
    launch_here(store, [folder.config()], until(1))
    assert f"{path} is damaged" in caplog.text and folder.checkpoint_step() == 1
