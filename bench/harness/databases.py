"""A Redis or a Postgres of one measurement's own, on loopback."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from harness import BenchError
from harness.client import HOST
from harness.process import Server


@dataclass(frozen=True)
class Database(Server):
    url: str

    def cpu_seconds(self) -> float:
        """With that of its children, whether they are running or have ended."""
        process = Path(f"/proc/{self.pid}")
        ticks = (process / "stat").read_text().rpartition(")")[2].split()[13:15]
        seconds = super().cpu_seconds() + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        children = subprocess.run(["pgrep", "-P", str(self.pid)], capture_output=True, text=True, check=False)
        for child in children.stdout.split():
            with suppress(FileNotFoundError, ProcessLookupError):
                seconds += Server(int(child), self.port).cpu_seconds()
        return seconds

    def sql(self, statement: str) -> str:
        return subprocess.check_output(["psql", "-XAtq", self.url, "-c", statement], text=True).strip()


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def redis() -> Iterator[Database]:
    if not shutil.which("redis-server"):
        raise BenchError("this needs redis-server")
    port = _free_port()
    command = ["redis-server", "--bind", HOST, "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as child,
    ):
        try:
            assert child.stdout
            if not any("Ready to accept" in line for line in child.stdout):
                raise BenchError("Redis did not start")
            yield Database(child.pid, port, f"redis://{HOST}:{port}")
        finally:
            child.kill()


@contextmanager
def postgres() -> Iterator[Database]:
    """It has Postgres's own defaults, so each commit waits for the disk."""
    initdb = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if not initdb:
        raise BenchError("this needs Postgres's server")
    # Postgres refuses to run as root.
    port, user = _free_port(), "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        options = ["-D", ".", "-U", "postgres", "-A", "trust", "-N", "-E", "UTF8", "--locale", "C"]
        subprocess.run([initdb, *options], cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True)
        command = [str(Path(initdb).with_name("postgres")), "-D", ".", "-h", HOST, "-k", "", "-p", str(port)]
        # Nothing reads the log once it has started, so it must not fill the pipe.
        command += ["-c", "log_checkpoints=off", "-c", "checkpoint_warning=0"]
        with subprocess.Popen(command, cwd=folder, user=user, stderr=subprocess.PIPE, text=True) as child:
            try:
                assert child.stderr
                if not any("ready to accept" in line for line in child.stderr):
                    raise BenchError("Postgres did not start")
                yield Database(child.pid, port, f"postgresql://postgres@{HOST}:{port}/postgres")
            finally:
                child.send_signal(signal.SIGQUIT)
