"""Sends the example requests of OpenAPI documents through their tools to a mock, and compares what arrives.

usage: check_examples.py PROGRAM DOCUMENT...

PROGRAM is the `openapi` example, and each DOCUMENT is one file of JSON. Every example must be sent whole, or break its
document's schema, or belong to an operation that the import warns of. The others are lost, and fail the check.
"""

import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

from arrival import Mock
from document import Document, Example, Json, Operation
from validity import Judge

SIGNS = {"<=": " lte", ">=": " gte", "<": " lt", ">": " gt"}


class Client:
    """Speaks to the program on stdio."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        info = {"name": "check_examples", "version": "1"}
        self.request("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info})
        self.arguments: dict[str, list[str]] = {}
        page: Json = {}
        while page is not None:
            result = self.request("tools/list", page)
            self.arguments |= {tool["name"]: list(tool["inputSchema"]["properties"]) for tool in result["tools"]}
            page = {"cursor": result["nextCursor"]} if "nextCursor" in result else None

    def request(self, method: str, params: Json) -> Json:
        assert self._process.stdin and self._process.stdout
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(message), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline())
        return reply.get("result", reply)

    def argument(self, tool: str, location: str, parameter: str) -> str | None:
        """What the tool calls a parameter."""
        spelled = re.sub("[<>]=?", lambda sign: SIGNS[sign[0]], parameter)
        names = (
            "_".join(re.findall(r"[\w-]+", name, re.ASCII)) for name in (f"{parameter}_{location}", spelled, parameter)
        )
        return next((name for name in names if name in self.arguments[tool]), None)


class Check:
    def __init__(self, program: str, source: Path, copy: Path, mock: Mock) -> None:
        self._document = Document(json.loads(source.read_bytes()))
        self._judge = Judge(self._document)
        self._mock = mock
        self._command = [program, "--stdio", str(copy), mock.url]
        self._operations = {f"tool{n}": operation for n, operation in enumerate(self._document.operations())}
        self._warnings: dict[str, str | None] = {}
        paths: Json = {}
        for tool, operation in self._operations.items():
            paths.setdefault(operation.path, {})[operation.method] = self._isolated(tool, operation)
        copy.write_text(json.dumps(self._document.root | {"paths": paths, "servers": [], "basePath": "/"}))

    def _isolated(self, tool: str, operation: Operation) -> Json:
        """The operation, named `tool`, and changed so that each of its examples can be sent without the others."""
        parameters = deepcopy(operation.parameters)
        for parameter in parameters:
            if parameter["in"] != "path":
                parameter["required"] = False
            elif parameter["name"] not in self._path_values(operation):
                parameter["schema"] = {"type": "string"}
        changes = {"operationId": tool, "tags": [tool], "servers": [], "parameters": parameters}
        if "requestBody" in operation.definition and operation.method != "get":
            changes["requestBody"] = self._document.resolve(operation.definition["requestBody"]) | {"required": False}
        return operation.definition | changes

    def _path_values(self, operation: Operation) -> dict[str, Json]:
        examples = (each for each in self._document.examples(operation) if each.location == "path")
        return {each.name: each.value for each in examples if not self._judge.violation(each.schema, each.value)}

    def run(self) -> Counter[str]:
        if not self._operations:
            return Counter()
        with self._serve() as client:
            counts = Counter(operations=len(self._operations), tools=len(client.arguments))
            for tool, operation in self._operations.items():
                for example in self._document.examples(operation):
                    verdict = "whole"
                    if failure := self._send(client, tool, example):
                        verdict, cause = self._explain(tool, example)
                        print(f"  {verdict}: {operation}: {example.name}: {failure!r:.400} {cause}", file=sys.stderr)
                    counts[verdict] += 1
                    counts["bodies"] += example.location == "body"
        return counts

    @contextmanager
    def _serve(self) -> Iterator[Client]:
        pipe = subprocess.PIPE
        with subprocess.Popen(
            self._command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, env={}
        ) as p:
            yield Client(p)

    def _send(self, client: Client, tool: str, example: Example) -> str | None:
        """Returns what went wrong, if anything did."""
        if tool not in client.arguments:
            return "no tool"
        operation = self._operations[tool]
        path = dict.fromkeys(re.findall("{(.+?)}", operation.path), "x1") | self._path_values(operation)
        arguments = {client.argument(tool, "path", name) or name: value for name, value in path.items()}
        name = "body" if example.location == "body" else client.argument(tool, example.location, example.name)
        if name is None and isinstance(example.value, dict):
            arguments |= example.value
        else:
            arguments[name or example.name] = example.value
        result = client.request("tools/call", {"name": tool, "arguments": arguments})
        if (request := self._mock.take()) and (nulls := request.missing_nulls(example)):
            result = client.request("tools/call", {"name": tool, "arguments": arguments | {"clear": nulls}})
            request = self._mock.take()
        if request is None:
            return str(result["content"][0]["text"] if "content" in result else result)
        return None if request.carries(example) else f"changed to {request.target} {request.body!r}"

    def _explain(self, tool: str, example: Example) -> tuple[str, str]:
        if violation := self._judge.violation(example.schema, example.value):
            return "invalid", violation
        if tool not in self._warnings:
            # A warning that holds for many operations names only some, so this one is imported alone.
            command = [*self._command, "--tag", tool]
            report = subprocess.run(command, input="", capture_output=True, text=True, env={}, check=False).stderr
            # What some clients refuse in a tool's schema explains no loss.
            found = re.search(rf"^  (operation `{tool}`.*|tool `{tool}` has an input schema.*)", report, re.MULTILINE)
            self._warnings[tool] = found and found[1]
        warning = self._warnings[tool]
        return ("warned", warning) if warning else ("lost", "")


def main(program: str, *documents: str) -> int:
    mock = Mock()
    total: Counter[str] = Counter()
    for document in map(Path, documents):
        with TemporaryDirectory() as folder:
            counts = Check(program, document, Path(folder, "document.json"), mock).run()
        total += counts
        print(f"{document.name}: {_summary(counts)}", flush=True)
    print(f"all: {_summary(total)}")
    return 1 if total["lost"] else 0


def _summary(counts: Counter[str]) -> str:
    columns = ["operations", "tools", "bodies", "whole", "invalid", "warned", "lost"]
    return ", ".join(f"{counts[column]} {column}" for column in columns)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) > 2 else __doc__)
