"""A mock API on loopback, and the comparison of what reaches it with an example."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from document import METHODS, Example, Json

SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
Pairs = list[tuple[str, str]]


@dataclass
class Request:
    target: str
    content_type: str
    body: bytes

    def carries(self, example: Example) -> bool:
        url = urlsplit(self.target)
        if example.location == "path":
            return _text(example.value) in unquote(url.path)
        if example.location == "query":
            return _has(parse_qsl(url.query, True), example.name, example.value, {"style": "form"} | example.encoding)
        if "json" in self.content_type:
            return bool(json.loads(self.body) == example.value)
        if "form" not in self.content_type:
            return bool(self.body.decode() == example.value)
        pairs = self._form()
        return isinstance(example.value, dict) and all(
            _has(pairs, name, value, example.encoding.get(name, {})) for name, value in example.value.items()
        )

    def missing_nulls(self, example: Example) -> list[str]:
        """The paths of the example's nulls that did not arrive, as the argument `clear` names them."""
        if example.location != "body" or "json" not in self.content_type:
            return []
        return list(_missing_nulls(example.value, json.loads(self.body), "body"))

    def _form(self) -> Pairs:
        if "multipart" not in self.content_type:
            return parse_qsl(self.body.decode(), True)
        head = f"Content-Type: {self.content_type}\r\n\r\n".encode()
        parts: Any = message_from_bytes(head + self.body, policy=policy.HTTP).iter_parts()
        return [
            (part.get_param("name", header="content-disposition"), part.get_payload(decode=True).decode())
            for part in parts
        ]


class Mock(HTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: Request | None = None
        Thread(target=self.serve_forever, daemon=True).start()

    def take(self) -> Request | None:
        """The request that has arrived since the last was taken."""
        request, self.received = self.received, None
        return request


class _Handler(BaseHTTPRequestHandler):
    server: Mock

    def answer(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.received = Request(self.path, self.headers.get("content-type", ""), body)
        self.send_response_only(204)
        self.end_headers()


for _method in METHODS:
    setattr(_Handler, f"do_{_method.upper()}", _Handler.answer)


def _missing_nulls(value: Json, arrived: Json, path: str) -> Iterator[str]:
    if isinstance(value, dict) and isinstance(arrived, dict):
        for name, inner in value.items():
            if inner is None and name not in arrived:
                yield f"{path}.{name}"
            yield from _missing_nulls(inner, arrived.get(name), f"{path}.{name}")
    elif isinstance(value, list) and isinstance(arrived, list):
        for index, (inner, item) in enumerate(zip(value, arrived, strict=False)):
            yield from _missing_nulls(inner, item, f"{path}[{index}]")


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _spells(text: str, value: Json) -> bool:
    try:
        return bool(text == value or json.loads(text) == value)
    except ValueError:
        return False


def _has(pairs: Pairs, name: str, value: Json, encoding: Json) -> bool:
    """Whether a query or a form has this value, in the style of its Parameter Object or Encoding Object."""
    texts = [text for key, text in pairs if key in (name, f"{name}[]")]
    style = encoding.get("style", "form" if "explode" in encoding else None)
    is_exploded = encoding.get("explode", style in (None, "form", "deepObject"))
    if isinstance(value, dict) and style and is_exploded:
        keys = {key: f"{name}[{key}]" if style == "deepObject" else key for key in value}
        return all(_has(pairs, keys[key], inner, encoding) for key, inner in value.items())
    if isinstance(value, list) and not is_exploded:
        texts = [item for text in texts for item in text.split(SEPARATORS[style])]
    items = value if isinstance(value, list) else [value]
    return len(texts) == len(items) and all(map(_spells, texts, items))
