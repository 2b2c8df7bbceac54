"""Runs a command beside an empty Postgres on loopback, whose URL it finds in POSTGRES_URL."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile


def main(command: list[str]) -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Postgres refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        initdb = ["initdb", "-D", ".", "-U", "postgres", "-A", "trust", "-N", "-E", "UTF8", "--locale", "C"]
        subprocess.run(initdb, cwd=folder, user=user, stdout=subprocess.DEVNULL, check=True)
        postgres = ["postgres", "-D", ".", "-h", "127.0.0.1", "-k", "", "-F", "-p", str(port)]
        with subprocess.Popen(postgres, cwd=folder, user=user, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr
                if not any("ready to accept" in line for line in server.stderr):
                    sys.exit("Postgres did not start")
                url = f"postgres://postgres@127.0.0.1:{port}/postgres"
                return subprocess.call(command, env={**os.environ, "POSTGRES_URL": url})
            finally:
                server.send_signal(signal.SIGQUIT)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
