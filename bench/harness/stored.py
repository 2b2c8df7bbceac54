"""What durable work costs on a database that holds much, against one that holds little."""

import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from threading import Thread

from harness import client, databases, report
from harness.databases import Database
from harness.load import interleave
from harness.process import Server, serving
from harness.programs import PROGRAMS
from harness.tasks import TASKS, cpu_micros, run_tasks
from harness.workloads import POLL, Workload, text

FEW, MANY = 10_000, 1_000_000
SUBSCRIPTIONS, PER_TENANT = 10_000, 100
REPEATS = 200
DATABASES = {"Postgres": databases.postgres, "Redis": databases.redis}

# Copies of one finished task's row. They expire sooner than the real ones, so they come after those in a list.
COPIES = """
insert into mcp.jobs
select queue, md5(n::text), tenant, caller, tool, status, lane, due, expires - n,
  lpad((expires - n)::text, 15, '0') || '.' || md5(n::text), version, head
from (select * from mcp.jobs order by expires limit 1) as model, generate_series(1, %d) as n
"""


def check(rounds: int) -> bool:
    binary = PROGRAMS["tasks"].build()
    return all([_check_tasks(binary, rounds), *(_check_emit(binary, rounds, name) for name in DATABASES)])


def _check_tasks(binary: Path, rounds: int) -> bool:
    measures: dict[tuple[str, int], Callable[[], float]] = {}
    with ExitStack() as stack:
        for stored in (FEW, MANY):
            database = stack.enter_context(databases.postgres())
            server = stack.enter_context(serving([binary, database.url]))
            run_tasks("nothing", server)
            for statement in (COPIES % (stored - TASKS), "vacuum analyze", "checkpoint"):
                database.sql(statement)
            measure = partial(cpu_micros, server, database)
            measures |= {
                ("a poll", stored): partial(measure, partial(_repeat, client.prepare(server.port, POLL), {}), REPEATS),
                ("a whole task, with its claim", stored): partial(measure, partial(run_tasks, "nothing"), TASKS),
                ("a page of 50", stored): partial(measure, partial(_repeat, text("page", {}, "50"), {}), REPEATS),
            }
        costs = interleave(measures, rounds)
    names = [name for name, stored in costs if stored == FEW]
    rows = [(name, median(costs[name, FEW]), median(costs[name, MANY])) for name in names]
    report.table("CPU of the server and of Postgres, µs, by stored tasks", ["", f"{FEW:,}", f"{MANY:,}"], rows)
    verdicts = [report.verdict(name, costs[name, MANY], costs[name, FEW], 1.5) for name in names]
    return all(verdicts)


def _check_emit(binary: Path, rounds: int, name: str) -> bool:
    """This is by the clock, since the subscriptions' own checks, once a minute, are no part of an emit's CPU."""
    measures = {}
    with ExitStack() as stack:
        origin = stack.enter_context(_endpoint())
        for subscriptions in (0, SUBSCRIPTIONS):
            database: Database = stack.enter_context(DATABASES[name]())
            server = stack.enter_context(serving([binary, database.url, origin]))
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(partial(_subscribe, server, origin), range(subscriptions // PER_TENANT)))
            measures[subscriptions] = partial(_emit_micros, server)
        costs = interleave(measures, rounds * 3)
    rows = [(f"{subscriptions:,}", median(figures)) for subscriptions, figures in costs.items()]
    report.table("Time of a call that emits, µs, by other tenants' subscriptions", ["", f"on {name}"], rows)
    return report.verdict(f"an emit on {name}", costs[SUBSCRIPTIONS], costs[0], 1.2)


def _repeat(workload: Workload, headers: client.Headers, server: Server) -> None:
    sent = client.request("modern", workload.method, workload.params, headers)
    with client.connect(server.port) as connection:
        for _ in range(REPEATS):
            client.verify(client.exchange(connection, sent), workload.accepts)


def _emit_micros(server: Server) -> float:
    began = time.perf_counter()
    _repeat(text("emit", {}, "done"), {"X-Tenant": "emitter"}, server)
    return (time.perf_counter() - began) / REPEATS * 1e6


def _subscribe(server: Server, origin: str, tenant: int) -> None:
    delivery = {"url": origin, "secret": "whsec_" + "A" * 32}
    with client.connect(server.port) as connection:
        for number in range(PER_TENANT):
            params = {"name": "ping", "arguments": {"number": number}, "delivery": delivery}
            sent = client.request("modern", "events/subscribe", params, {"X-Tenant": str(tenant)})
            client.verify(client.exchange(connection, sent), lambda result: "id" in result)


class _Echo(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        challenge = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["challenge"]
        self.send_response_only(200)
        self.end_headers()
        self.wfile.write(json.dumps({"challenge": challenge}).encode())


@contextmanager
def _endpoint() -> Iterator[str]:
    with ThreadingHTTPServer((client.HOST, 0), _Echo) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://{client.HOST}:{server.server_port}"
        server.shutdown()
