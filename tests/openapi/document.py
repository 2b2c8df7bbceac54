"""Reads the example requests of an OpenAPI document."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

Json = Any

METHODS = ["get", "head", "post", "put", "patch", "delete", "options", "trace"]
CURL_DATA = re.compile(r"(?:-d|--data(?:-raw)?)\s+'(\s*[{\[].*?)'\s*(?:\\|$|\")", re.DOTALL | re.MULTILINE)


@dataclass
class Example:
    location: str
    """`body`, `path` or `query`."""
    name: str
    value: Json
    schema: Json
    encoding: Json
    """The Parameter Object, or a body's map of Encoding Objects."""


@dataclass
class Operation:
    method: str
    path: str
    definition: Json
    parameters: list[Json]

    def __str__(self) -> str:
        return f"{self.method.upper()} {self.path}"


class Document:
    def __init__(self, root: Json) -> None:
        self.root = root

    def target(self, reference: str) -> Json:
        """An empty schema if the reference is broken."""
        value = self.root
        for key in unquote(reference).split("/")[1:]:
            key = key.replace("~1", "/").replace("~0", "~")
            value = value[int(key)] if isinstance(value, list) else value.get(key, {})
        return value

    def resolve(self, value: Json) -> Json:
        while isinstance(value, dict) and "$ref" in value:
            value = self.target(value["$ref"])
        return value

    def operations(self) -> Iterator[Operation]:
        for path, item in self.root["paths"].items():
            item = self.resolve(item)
            for method in filter(item.__contains__, METHODS):
                own = self.resolve(item[method])
                listed = map(self.resolve, item.get("parameters", []) + own.get("parameters", []))
                yield Operation(method, path, own, list({(each["in"], each["name"]): each for each in listed}.values()))

    def examples(self, operation: Operation) -> Iterator[Example]:
        for parameter in operation.parameters:
            schema = parameter.get("schema", parameter)
            if parameter["in"] in ("body", "path", "query"):
                for value in self._values(parameter):
                    yield Example(parameter["in"], parameter["name"], value, schema, parameter)
        content = self.resolve(operation.definition.get("requestBody", {})).get("content", {})
        if content:
            # A tool sends one of the media types, and prefers JSON.
            kind = min(content, key=lambda kind: ("json" not in kind, "urlencoded" not in kind))
            media = content[kind]
            extensions = [value for key, value in operation.definition.items() if key.startswith("x-")]
            samples = list(_curl_bodies(extensions)) if "json" in kind else []
            for value in _distinct(self._values(media) + samples):
                yield Example("body", "body", value, media.get("schema", {}), media.get("encoding", {}))

    def _values(self, owner: Json) -> list[Json]:
        values = []
        for holder in (owner, owner.get("schema", {}), self.resolve(owner.get("schema", {}))):
            values += [holder[key] for key in ("example", "x-example") if key in holder]
            examples = holder.get("examples", [])
            if isinstance(examples, dict):
                named = map(self.resolve, examples.values())
                examples = [each["value"] for each in named if isinstance(each, dict) and "value" in each]
            values += examples
        return _distinct([value for value in values if value is not None])


def _distinct(values: list[Json]) -> list[Json]:
    return list({json.dumps(value, sort_keys=True): value for value in values}.values())


def _curl_bodies(value: Json) -> Iterator[Json]:
    """The JSON that the code samples in an extension send with curl."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _curl_bodies(inner)
    elif isinstance(value, str) and "curl " in value:
        for text in CURL_DATA.findall(value):
            try:
                yield json.loads(text)
            except ValueError:
                continue
