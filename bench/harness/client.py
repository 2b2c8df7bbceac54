"""MCP requests in both eras, over a socket plain enough to count an answer's bytes as wrk does."""

import json
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass

from harness import BenchError
from harness.workloads import POLL, TASK_TOOLS, WORKLOADS, Json, Workload, poll

HOST = "127.0.0.1"
ERAS = {"modern": "2026-07-28", "legacy": "2025-11-25"}
Headers = dict[str, str]


@dataclass(frozen=True)
class Request:
    headers: Headers
    body: bytes
    path: str = "/"

    def encode(self) -> bytes:
        headers = {"Host": HOST, "Content-Length": str(len(self.body))} | self.headers
        lines = [f"POST {self.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        return "\r\n".join(lines).encode() + self.body


@dataclass(frozen=True)
class Answer:
    headers: Headers
    body: bytes
    wire_size: int


def request(era: str, method: str, params: Json, extra: Headers | None = None) -> Request:
    headers = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": ERAS[era],
    }
    if era == "modern":
        uses_tasks = method.startswith("tasks/") or params.get("name") in TASK_TOOLS
        capabilities: Json = {"extensions": {"io.modelcontextprotocol/tasks": {}}} if uses_tasks else {}
        meta = {"protocolVersion": ERAS[era], "clientCapabilities": capabilities}
        params = params | {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}
        headers["Mcp-Method"] = method
        if name := params.get("name") or params.get("uri") or params.get("taskId"):
            headers["Mcp-Name"] = name
    envelope: Json = {"jsonrpc": "2.0"} if method.startswith("notifications/") else {"jsonrpc": "2.0", "id": 1}
    body = json.dumps(envelope | {"method": method, "params": params}, separators=(",", ":"))
    return Request(headers | (extra or {}), body.encode())


def connect(port: int) -> socket.socket:
    return socket.create_connection((HOST, port), timeout=30)


def exchange(connection: socket.socket, sent: Request) -> Answer:
    """Send one request and read its answer, which must be a 2xx of known length."""
    connection.sendall(sent.encode())
    with connection.makefile("rb") as stream:
        head = []
        while (line := stream.readline()).strip():
            head.append(line.decode())
        fields = (field.partition(":") for field in head[1:])
        headers = {name.lower(): value.strip() for name, _, value in fields}
        body = stream.read(int(headers.get("content-length", 0)))
    if not head or not head[0].startswith("HTTP/1.1 2") or "content-length" not in headers:
        raise BenchError(f"unusable answer: {''.join(head)!r} {body[:300]!r}")
    return Answer(headers, body, sum(map(len, head)) + len(line) + len(body))


def send(port: int, sent: Request) -> Answer:
    with connect(port) as connection:
        return exchange(connection, sent)


def verify(answer: Answer, accepts: Callable[[Json], bool]) -> None:
    try:
        right = accepts(json.loads(answer.body)["result"])
    except (LookupError, TypeError, ValueError):
        right = False
    if not right:
        raise BenchError(f"wrong answer: {answer.body[:300]!r}")


def handshake(port: int, headers: Headers) -> Headers:
    """Initialize as a legacy client does, and return the session header if the server wants one."""
    params = {"protocolVersion": ERAS["legacy"], "capabilities": {}, "clientInfo": {"name": "bench", "version": "1.0"}}
    answer = send(port, request("legacy", "initialize", params, headers))
    session = {"Mcp-Session-Id": answer.headers["mcp-session-id"]} if "mcp-session-id" in answer.headers else {}
    send(port, request("legacy", "notifications/initialized", {}, headers | session))
    return session


def rehearse(port: int, era: str, workload: Workload, headers: Headers | None = None) -> tuple[Request, Answer]:
    """Make a workload's request once, and return it with its verified answer."""
    headers = headers or {}
    if era == "legacy":
        headers = headers | handshake(port, headers)
    sent = request(era, workload.method, workload.params, headers)
    answer = send(port, sent)
    verify(answer, workload.accepts)
    return sent, answer


def start_task(connection: socket.socket, tool: str = "nothing") -> Workload:
    """Start a task that does nothing, and return the request for its result."""
    answer = exchange(connection, request("modern", "tools/call", {"name": tool, "arguments": {}}))
    verify(answer, lambda result: result["resultType"] == "task")
    return poll(json.loads(answer.body)["result"]["taskId"])


def finish_task(connection: socket.socket, task: Workload) -> None:
    """Ask for a task's result until it has one."""
    sent = request("modern", task.method, task.params)
    deadline = time.monotonic() + 30
    while b'"working"' in (answer := exchange(connection, sent)).body and time.monotonic() < deadline:
        time.sleep(0.02)
    verify(answer, task.accepts)


def prepare(port: int, name: str) -> Workload:
    """The workload of this name, with anything that it needs on the server."""
    if name != POLL:
        return WORKLOADS[name]
    with connect(port) as connection:
        task = start_task(connection)
        finish_task(connection, task)
    return task


def listen(connection: socket.socket) -> None:
    """Open a `subscriptions/listen` stream and wait for its acknowledgment."""
    params = {"notifications": {"toolsListChanged": True}}
    connection.sendall(request("modern", "subscriptions/listen", params).encode())
    seen = connection.recv(4096)
    while b"notifications/subscriptions/acknowledged" not in seen:
        if b"text/event-stream" not in seen or not (more := connection.recv(4096)):
            raise BenchError(f"the subscription was refused: {seen[:400]!r}")
        seen += more
