"""What is asked of a server, and what a right answer holds."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

TASK_TOOLS = ("nothing", "steps")

POLL = "poll"
"""The name of `tasks/get` for a task that has ended. Only the modern revision has it."""


@dataclass(frozen=True)
class Workload:
    method: str
    params: Json
    accepts: Callable[[Json], bool]
    """Whether a JSON-RPC `result` is the right one."""


def structured(tool: str, arguments: Json, expected: Json) -> Workload:
    def accepts(result: Json) -> bool:
        as_text = json.loads(result["content"][0]["text"])
        return not result.get("isError") and result["structuredContent"] == expected == as_text

    return Workload("tools/call", {"name": tool, "arguments": arguments}, accepts)


def text(tool: str, arguments: Json, expected: str) -> Workload:
    def accepts(result: Json) -> bool:
        return not result.get("isError") and result["content"][0]["text"] == expected

    return Workload("tools/call", {"name": tool, "arguments": arguments}, accepts)


def refused(tool: str, arguments: Json, naming: str) -> Workload:
    def accepts(result: Json) -> bool:
        return result["isError"] is True and naming in result["content"][0]["text"]

    return Workload("tools/call", {"name": tool, "arguments": arguments}, accepts)


def read(uri: str, expected: str) -> Workload:
    return Workload("resources/read", {"uri": uri}, lambda result: result["contents"][0]["text"] == expected)


def poll(task_id: str) -> Workload:
    def accepts(task: Json) -> bool:
        return bool(task["status"] == "completed" and task["result"]["content"][0]["text"] == "done")

    return Workload("tasks/get", {"taskId": task_id}, accepts)


def order(lines: int, quantity: int | str = 3) -> Json:
    """An order that takes 100 bytes a line."""
    return {
        "customer": {"id": 1815, "name": "Ada Lovelace", "email": "ada@example.com"},
        "address": {"street": "12 St James's Square", "city": "London", "postcode": "SW1Y 4JH", "country": "GB"},
        "lines": [
            {
                "sku": f"COG-{n:06}",
                "description": "Brass gear wheel, 48 teeth, polished",
                "quantity": quantity,
                "cents": 950,
            }
            for n in range(lines)
        ],
    }


def _lists_distinct_tools(result: Json) -> bool:
    return len({json.dumps(tool["inputSchema"]) for tool in result["tools"]}) == 50


# Lines of 64 bytes, so that the text needs as much escaping as prose does.
_PROSE = "The engine weaves algebraic patterns as the loom weaves leaves.\n" * 4096

WORKLOADS = {
    "add": structured("add", {"a": 2, "b": 40}, {"sum": 42}),
    "order": structured("order", order(20), order(20)),
    "echo": text("echo", {"text": _PROSE}, _PROSE),
    "list": Workload("tools/list", {}, _lists_distinct_tools),
}
