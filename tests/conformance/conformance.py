"""Holds the server given as the argument to the official suite, and has the official client answer its questions."""

import asyncio
import json
import os
import re
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from mcp import Client, types
from mcp.client import ClientRequestContext
from round_robin import round_robin

REQUIREMENTS = Path(__file__).parent.parent / "node_modules/@modelcontextprotocol/conformance/requirements"
MODERN, LEGACY = "2026-07-28", "2025-11-25"

# The tenth, `tasks-status-notifications`, skips on every server.
TASKS = {
    "tasks-capability-negotiation",
    "tasks-dispatch-and-envelope",
    "tasks-lifecycle",
    "tasks-mrtr-composition",
    "tasks-mrtr-input",
    "tasks-request-headers",
    "tasks-request-state-removal",
    "tasks-required-task-error",
    "tasks-wire-fields",
}

# These belong to no revision's requirements, so each is run by name.
SKILLS = {"sep-2640-skills-directory", "sep-2640-skills-enumeration", "sep-2640-skills-manifest"}

# The suite runs these without scoring them, so its exit status says nothing about them.
UNSCORED = {
    MODERN: {"json-schema-2020-12", "http-header-validation", "http-custom-header-server-validation", *TASKS},
    LEGACY: {"json-schema-2020-12", "server-session-lifecycle"},
}

# As docs/protocol.md lists them.
NEED_SESSIONS = {
    "elicitation-sep1034-defaults",
    "elicitation-sep1330-enums",
    "logging-set-level",
    "resources-subscribe",
    "resources-unsubscribe",
    "server-sse-multiple-streams",
    "tools-call-elicitation",
    "tools-call-sampling",
    "tools-call-with-logging",
}


def expect(what: str, actual: object, wanted: object) -> None:
    if actual != wanted:
        sys.exit(f"{what}: expected {wanted}, got {actual}")


@contextmanager
def redis() -> Iterator[str]:
    """Runs an empty Redis on a free port, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=folder) as server,
    ):
        try:
            assert server.stdout
            expect("Redis to be ready", any("Ready to accept" in line for line in server.stdout), True)
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.terminate()


@contextmanager
def serve(program: str, *flags: str, **settings: str) -> Iterator[str]:
    """Runs the example on a free port, and gives its URL."""
    env = {"MCP_STATE_KEY": secrets.token_hex(32), **settings}
    with subprocess.Popen([program, "127.0.0.1:0", *flags], stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def scored(revision: str) -> set[str]:
    section = (REQUIREMENTS / f"{revision}.yaml").read_text().split("\nserver:\n")[1].split("\n\n")[0]
    return {line.removeprefix("  - ") for line in section.splitlines()}


def run_suite(url: str, choice: list[str], scenarios: set[str]) -> tuple[int, dict[str, list[str]]]:
    """Gives the suite's exit status, and what went wrong in each of these scenarios that did not pass."""
    with tempfile.TemporaryDirectory() as results:
        command = ["conformance", "server", "--url", url, *choice, "--output-dir", results]
        status = subprocess.run(command, stdout=subprocess.DEVNULL, check=False, timeout=600).returncode
        faults = {name: ["it did not run, or checked nothing"] for name in scenarios}
        for folder in os.listdir(results):
            name = re.sub(r"^server-|-\d{4}-\d\d-\d\dT.*$", "", folder)
            checks = json.loads(Path(results, folder, "checks.json").read_text())
            # A warning or a skipped check is a fault too: that is how the suite reports what it could not exercise.
            bad = [json.dumps(check) for check in checks if check["status"] not in ("SUCCESS", "INFO")]
            if name in faults and bad:
                faults[name] = bad
            elif any(check["status"] == "SUCCESS" for check in checks):
                faults.pop(name, None)
        return status, faults


def conforms(url: str, revision: str, count: int) -> None:
    expect(f"the scored scenarios of {revision}", len(scored(revision)), count)
    status, faults = run_suite(url, ["--requirements", revision], scored(revision) | UNSCORED[revision])
    expect(f"the faults in {revision}", faults, {})
    expect("the suite's exit status", status, 0)
    print(f"{revision}: all {count} scored scenarios passed, and {', '.join(sorted(UNSCORED[revision]))}")


def conforms_in_turn(program: str, name: str, backend: str) -> None:
    settings = {"MCP_BACKEND_URL": backend, "MCP_STATE_KEY": secrets.token_hex(32)}
    with ExitStack() as stack:
        instances = [stack.enter_context(serve(program, "--sessions", **settings)) for _ in range(3)]
        proxy = stack.enter_context(round_robin(instances))
        conforms(proxy.url, LEGACY, 30)
    expect("the instances that served requests", sorted(proxy.served), sorted(instances))
    print(f"{LEGACY}: that was on {name}, with instances that served {list(proxy.served.values())} requests in turn")


def serves_skills(url: str) -> None:
    for name in sorted(SKILLS):
        expect(name, run_suite(url, ["--scenario", name], {name}), (0, {}))
    print(f"{MODERN}: all {len(SKILLS)} scenarios of skills passed, with no check skipped")


async def answers_questions(url: str, mode: str, revision: str) -> None:
    replies = {"Step 1: What is your name?": ("name", "Ada"), "Step 2: What is your favorite color?": ("color", "teal")}
    asked: list[str] = []

    async def answer(context: ClientRequestContext, params: types.ElicitRequestParams) -> types.ElicitResult:
        asked.append(params.message)
        field, value = replies[params.message]
        return types.ElicitResult(action="accept", content={field: value})

    async with Client(url, mode=mode, elicitation_callback=answer, read_timeout_seconds=60) as client:
        spoken = client.protocol_version
        result = await client.call_tool("test_input_required_result_multi_round", {})
    expect("the revision", spoken, revision)
    expect("the questions", asked, list(replies))
    expect("the result", result.content, [types.TextContent(text="Ada likes teal.")])
    print(f"{revision}: the Python client answered {len(asked)} questions")


def main(program: str) -> None:
    with serve(program) as url:
        conforms(url, MODERN, 37)
        serves_skills(url)
        asyncio.run(answers_questions(url, "auto", MODERN))
        _, faults = run_suite(url, ["--requirements", LEGACY], scored(LEGACY))
        expect("the scenarios that need sessions", sorted(faults), sorted(NEED_SESSIONS))
        print(f"{LEGACY}: {len(faults)} scenarios need sessions")
    with redis() as store:
        for name, backend in {"Redis": store, "Postgres": os.environ["POSTGRES_URL"]}.items():
            with serve(program, MCP_BACKEND_URL=backend) as url:
                _, faults = run_suite(url, ["--requirements", MODERN], TASKS)
                expect(f"the faults with tasks in {name}", faults, {})
                print(f"{MODERN}: all {len(TASKS)} scenarios of tasks passed with {name} too")
            conforms_in_turn(program, name, backend)
    with serve(program, "--sessions") as url:
        conforms(url, LEGACY, 30)
        asyncio.run(answers_questions(url, "legacy", LEGACY))


if __name__ == "__main__":
    main(sys.argv[1])
