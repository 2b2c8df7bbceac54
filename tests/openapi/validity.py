"""Says whether an example breaks its document's schema, with none of the library's code."""

import re
from collections.abc import Iterator
from typing import Any

from document import Document, Json
from jsonschema import (  # type: ignore[import-untyped]
    Draft4Validator,
    Draft202012Validator,
    FormatChecker,
    ValidationError,
    validators,
)

TIME = r"\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)"

# jsonschema checks these by RFC 3339 and RFC 3986 only with further packages.
FORMATS = FormatChecker()
FORMATS.checks("date-time")(
    lambda value: not isinstance(value, str) or re.fullmatch(r"\d{4}-\d\d-\d\d[Tt]" + TIME, value)
)
FORMATS.checks("time")(lambda value: not isinstance(value, str) or re.fullmatch(TIME, value))
FORMATS.checks("uri")(lambda value: not isinstance(value, str) or re.fullmatch(r"[A-Za-z][\w+.-]*:\S*", value))


class Judge:
    """Where a document can be read in two ways, this takes the one that more examples pass."""

    def __init__(self, document: Document) -> None:
        self._document = document
        self._open: set[tuple[int, int]] = set()
        is_modern = str(document.root.get("openapi", "")) >= "3.1"
        self._standard = (Draft202012Validator if is_modern else Draft4Validator).VALIDATORS
        keywords = {
            "$ref": self._reference,
            "discriminator": self._discriminator,
            "enum": self._or_null("enum"),
            "oneOf": self._or_null("anyOf"),
            "required": self._required,
            "type": self._or_null("type"),
        }
        self._validator = validators.extend(Draft202012Validator if is_modern else Draft4Validator, keywords)

    def violation(self, schema: Json, value: Json) -> str | None:
        errors = list(self._validator(schema, format_checker=FORMATS).iter_errors(value))
        return f"{errors[0].json_path}: {errors[0].message[-200:]}" if errors else None

    def _reference(self, validator: Any, reference: str, value: Json, _schema: Json) -> Iterator[Any]:
        target = self._document.target(reference)
        # A subtype leads back to the type that lists it.
        visit = (id(target), id(value))
        if visit not in self._open:
            self._open.add(visit)
            errors = list(validator.descend(value, target))
            self._open.remove(visit)
            yield from errors

    def _or_null(self, keyword: str) -> Any:
        def check(validator: Any, demand: Json, value: Json, schema: Json) -> Iterator[Any]:
            if value is not None or not (schema.get("nullable") or schema.get("x-nullable")):
                yield from self._standard[keyword](validator, demand, value, schema)

        return check

    def _required(self, validator: Any, names: Json, value: Json, schema: Json) -> Iterator[Any]:
        if isinstance(names, list):
            fields = schema.get("properties", {})
            writable = [name for name in names if not self._document.resolve(fields.get(name, {})).get("readOnly")]
            yield from self._standard["required"](validator, writable, value, schema)

    def _discriminator(self, validator: Any, discriminator: Json, value: Json, schema: Json) -> Iterator[Any]:
        if not isinstance(value, dict) or not isinstance(discriminator, dict) or "mapping" not in discriminator:
            return
        tag = discriminator["propertyName"]
        if tag not in value:
            yield ValidationError(f"the discriminator {tag!r} is missing")
        elif reference := discriminator["mapping"].get(str(value[tag])):
            reference = reference if "#" in reference else f"#/components/schemas/{reference}"
            yield from self._reference(validator, reference, value, schema)
