"""A real one-node SLURM in a folder of its own, on loopback, with two make-believe GPUs.

python -m tests.support.slurm COMMAND...     runs a command against one, at default limits
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.commands import wait_until

PATH = os.environ["PATH"] + ":/usr/sbin"
_PROMPTLY = "sched_interval=1,batch_sched_delay=0"
# No job is requeued unless it asks, arrays are short, and `urgent` preempts `gpu` after a grace.
STRICT = {
    "JobRequeue": 0,
    "SchedulerParameters": f"{_PROMPTLY},max_array_tasks=2",
    "PreemptType": "preempt/partition_prio",
    "PreemptMode": "REQUEUE",
    "PartitionName": "gpu Nodes=ALL Default=YES GraceTime=300 MaxTime=600\n"
    "PartitionName=urgent Nodes=ALL PriorityTier=2",
}


def why_unavailable():
    if missing := [
        p for p in ("munged", "slurmctld", "slurmd", "sbatch") if not shutil.which(p, path=PATH)
    ]:
        return f"{missing[0]} is not installed (apt-get install slurm-wlm munge)"
    if os.geteuid() != 0:
        return "starting a SLURM cluster needs root"
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        return "SLURM would listen beyond loopback: map the host name to 127.0.0.1 in /etc/hosts"
    return None


class Cluster:
    def __init__(self, folder):
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": PATH}

    def run(self, *command):
        done = subprocess.run(
            command, env=os.environ | self.env, capture_output=True, text=True, check=False
        )
        return done.stdout.strip()

    def jobs(self):
        return self.run("squeue", "--noheader", "--array", "--format=%i").split()

    def describe(self, job):
        words = self.run("scontrol", "show", "job", job).split()
        return dict(word.split("=", 1) for word in words if "=" in word)

    def drain(self):
        wait_until(lambda: not self.jobs(), 400)

    def clear(self):
        self.run("scancel", "--user=root")
        self.drain()


def _settings(folder, gpus):
    host, address = socket.gethostname().split(".")[0], socket.gethostbyname(socket.gethostname())
    with socket.create_server((address, 0)) as one, socket.create_server((address, 0)) as two:
        ports = one.getsockname()[1], two.getsockname()[1]
    return {
        "ClusterName": "test",
        "SlurmctldHost": f"{host}({address})",
        "SlurmctldPort": ports[0],
        "SlurmdPort": ports[1],
        "CommunicationParameters": "NoCtldInAddrAny,NoInAddrAny",  # bind to that address only
        "AuthInfo": f"socket={folder}/munge.socket,cred_expire=5",  # a requeue waits this out
        "StateSaveLocation": folder,
        "SlurmdSpoolDir": folder / "spool",
        "SlurmctldPidFile": folder / "slurmctld.pid",
        "SlurmdPidFile": folder / "slurmd.pid",
        "MailProg": "/bin/true",
        "MpiDefault": "none",
        "ProctrackType": "proctrack/linuxproc",  # needs no cgroups
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CPU",
        "SlurmdParameters": "config_overrides",  # trust NodeName over the hardware
        "SchedulerParameters": _PROMPTLY,
        "GresTypes": "gpu",
        "ReturnToService": 2,
        "NodeName": f"{host} NodeAddr={address} CPUs=4 RealMemory=16000" + " Gres=gpu:2" * gpus,
        "PartitionName": "gpu Nodes=ALL Default=YES State=UP",
    }


@contextmanager
def running_cluster(gpus=True, **overrides):
    with ExitStack() as stack:
        # Not under pytest's folder: a socket's path must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        (folder / "spool").mkdir()
        lines = (f"{key}={value}\n" for key, value in (_settings(folder, gpus) | overrides).items())
        (folder / "slurm.conf").write_text("".join(lines))
        for number in range(2):  # a GPU counts only if it has a device file
            (folder / f"gpu{number}").symlink_to(os.devnull)
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n" * gpus)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        cluster, log = Cluster(folder), stack.enter_context((folder / "daemons.log").open("w"))

        def daemon(*command):
            process = subprocess.Popen(
                command, env=os.environ | cluster.env, stdout=log, stderr=log
            )
            stack.callback(process.wait)
            stack.callback(process.terminate)

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        daemon("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, 30)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D")
        wait_until(lambda: cluster.run("sinfo", "--noheader", "--format=%t") == "idle", 60)
        stack.callback(cluster.clear)
        yield cluster


if __name__ == "__main__":
    if reason := why_unavailable():
        sys.exit(reason)
    with running_cluster() as started:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | started.env))
