import json
import os
import re
import shutil

from lewis_hydra.store import sweeps
from lewis_hydra.store.formats import messages_by_input
from tests.support.stores import command, launch_here, quick


def test_diff_shows_what_differs_and_nothing_else(store, ids):
    said = command("diff", ids["parent"], ids["noisy"][:7], store.root, "--format", "json")
    rows = {(r["part"], r["key"]): (r["first"], r["second"]) for r in json.loads(said.out)}
    assert {key: pair for (part, key), pair in rows.items() if part != "result"} == {
        "channel.noise": (0.0, 0.1)
    }
    results = [store.find(ids[name]).result() for name in ("parent", "noisy")]
    for key in ("topsim", "message_entropy", "steps"):
        pair = tuple(result[key] for result in results)
        assert rows.get(("result", key)) == (None if pair[0] == pair[1] else pair)
    same = command("diff", ids["parent"], ids["parent"], store.root).err
    assert "do not differ" in same and "14 of the first's 14" in same
    assert "interrupted" in command("diff", ids["parent"], ids["unfinished"], store.root).out


def test_status_shows_where_a_running_run_is(store, ids):
    seen = []

    def watch(step, accuracy):
        seen.append((accuracy, command("status", store.root, "--sweep", "trial").out))
        return False

    launch_here(store, [quick(seed=1)], watch)
    accuracy, shown = seen[0]
    (line,) = (line for line in shown.splitlines() if line.startswith(ids["unfinished"]))
    assert line.split()[1:6] == ["1", "4", f"{accuracy:.3f}", os.uname().nodename, str(os.getpid())]
    assert re.search(r"2 runs: 1 running, 1 done; about \d+ s left\n$", shown)
    header, under_way, done = (line.split() for line in shown.splitlines()[:3])
    assert header[1:] == ["running", "done", "converged", "test_acc", "topsim", "time_left"]
    assert under_way[-1] == "s" and done[5] == f"{store.find(ids['noisy']).result()['topsim']:.3f}"


def test_status_shows_the_results_of_ones_choice_by_setting(store, ids):
    shown = command("status", store.root, "--where=learner=false", "--metric=message_entropy").out
    header, *rows = (line.split() for line in shown.splitlines()[:3])
    entropies = [store.find(ids[name]).result()["message_entropy"] for name in ("parent", "noisy")]
    assert header[-1] == "message_entropy" and "topsim" not in header
    assert [row[-1] for row in rows] == [f"{entropy:.3f}" for entropy in entropies]
    assert "the nearest is topsim" in command("status", store.root, "--metric=topsym", code=2).err
    assert "of numbers" in command("status", store.root, "--metric=stop_reason", code=2).err


def test_watch_waits_for_a_store_and_a_sweep(sample, outputs, monkeypatch):
    def meanwhile():
        outputs.mkdir()
        yield
        shutil.copytree(sample[0].root, outputs, dirs_exist_ok=True)
        yield
        raise KeyboardInterrupt

    events = meanwhile()
    monkeypatch.setattr("lewis_hydra.cli.commands.status.time.sleep", lambda _: next(events))
    shown = command("status", outputs, "--sweep=trial", "--watch", code=130).out.splitlines()
    assert "there is no store" in shown[0] and "has no sweep named 'trial'" in shown[1]
    assert shown[-1] == "2 runs: 1 interrupted, 1 done"


def test_only_the_error_of_watch_speaks_of_watch():
    assert "put OUTPUTS before --watch" in command("status", "--watch", "outputs", code=2).err
    assert command("sync", "--timeout", "0", code=2).err.endswith("seconds, at least 0.1\n")


def test_sweeps_shows_every_command_once(store):
    for day, text in enumerate(["launch seed=1", "launch seed=2", "launch seed=1"], 2):
        sweeps.record(store, sweeps.Sweep("trial", text, f"2026-01-0{day}", None, frozenset()))
    lines = command("sweeps", store.root).out.splitlines()[-3:]
    assert [line[line.index("launch") :].strip() for line in lines] == [
        "launch seed=1",
        "launch seed=2",
        "launch",
    ]
    (row,) = json.loads(command("sweeps", store.root, "--format", "json").out)
    assert (row["command"], row["earlier"]) == ("launch seed=1", "launch\nlaunch seed=2")


def test_diff_compares_a_file_with_words_and_an_older_one_with_numbers():
    old = messages_by_input(b"a1,object,message\n0,0,1 2\n1,2,1 3\n")
    new = messages_by_input(b'colour,object,name,message\n"a, b",0,x,1 2\nc,2,y,1 4\n')
    assert len(old) == 2 and len(old & new) == 1
