"""A load balancer on loopback that sends each HTTP request to the next instance."""

import itertools
import select
import socket
import socketserver
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

# In seconds. A silent stream gets a comment more often than this.
PATIENCE = 60


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, instances: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.url = f"http://127.0.0.1:{self.server_address[1]}{urlsplit(instances[0]).path}"
        self.turns = itertools.cycle(instances)
        self.served: Counter[str] = Counter()
        self.lock = threading.Lock()


class Relay(socketserver.StreamRequestHandler):
    # A buffer would take the start of the body along with the head.
    rbufsize = 0
    disable_nagle_algorithm = True
    timeout = PATIENCE
    server: Proxy

    def handle(self) -> None:
        with suppress(ConnectionError):
            head = list(itertools.takewhile(bytes.strip, self.rfile))
            if head:
                self.forward(head)

    def forward(self, head: list[bytes]) -> None:
        with self.server.lock:
            instance = next(self.server.turns)
        with socket.create_connection(("127.0.0.1", urlsplit(instance).port), PATIENCE) as upstream:
            # The instance then ends the connection with its response, so no second request can take the same turn.
            kept = [line for line in head if not line.lower().startswith(b"connection:")]
            upstream.sendall(b"".join([*kept, b"Connection: close\r\n\r\n"]))
            if self.pipe(upstream):
                with self.server.lock:
                    self.server.served[instance] += 1

    def pipe(self, upstream: socket.socket) -> bool:
        """Copies bytes both ways until either side hangs up, and gives whether the instance responded."""
        has_responded = False
        other = {self.connection: upstream, upstream: self.connection}
        with suppress(ConnectionError):
            while ready := select.select(list(other), [], [], PATIENCE)[0]:
                if not (chunk := ready[0].recv(65536)):
                    break
                has_responded |= ready[0] is upstream
                other[ready[0]].sendall(chunk)
        return has_responded


@contextmanager
def round_robin(instances: list[str]) -> Iterator[Proxy]:
    """Runs a proxy on a free port, in front of the instances with these URLs."""
    with Proxy(instances) as proxy:
        threading.Thread(target=proxy.serve_forever).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
