"""DBOS on the Postgres whose URL is the argument. Each line that it is sent is a number of ten-step workflows to run."""

import socket
import sys

from dbos import DBOS


@DBOS.step()
def step(number: int) -> int:
    return number


@DBOS.workflow()
def steps() -> str:
    for number in range(10):
        step(number)
    return "done"


def main(url: str) -> None:
    DBOS(config={"name": "bench", "system_database_url": url, "log_level": "ERROR", "enable_otlp": False})
    DBOS.launch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        print(listener.getsockname()[1], flush=True)
        while True:
            with listener.accept()[0] as connection, connection.makefile() as lines:
                handles = [DBOS.start_workflow(steps) for _ in range(int(lines.readline()))]
                done = sum(handle.get_result() == "done" for handle in handles)
                connection.sendall(f"{done}\n".encode())


if __name__ == "__main__":
    main(sys.argv[1])
