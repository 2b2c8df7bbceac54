"""Answers questions about the output of `cargo metadata`, which it reads from standard input."""

import json
import sys
from typing import Any

Json = dict[str, Any]

# Optional dependencies that need a newer Rust than the libraries, which the README states beside their features.
NEWER = {"graviola": "1.89", "serde-saphyr": "1.89"}


def release(text: str) -> tuple[int, ...]:
    return tuple(int(part) for part in text.split(".")[:2])


def too_new(metadata: Json, library: Json) -> list[str]:
    """The dependencies of a library that ask for a newer Rust than it does."""
    packages = {package["id"]: package for package in metadata["packages"]}
    nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
    seen: set[tuple[str, str]] = set()
    pending: list[tuple[str, str]] = [(library["id"], library["rust_version"])]
    while pending:
        parent, stated = pending.pop()
        for dependency in nodes[parent]["deps"]:
            is_built = any(kind["kind"] != "dev" for kind in dependency["dep_kinds"])
            step = (dependency["pkg"], NEWER.get(packages[dependency["pkg"]]["name"]) or stated)
            if is_built and step not in seen:
                seen.add(step)
                pending.append(step)
    return [
        f"{package['name']} needs Rust {package['rust_version']}, but {library['name']} states {stated}"
        for package, stated in ((packages[each], stated) for each, stated in seen)
        if release(package["rust_version"] or "1.0") > release(stated)
    ]


def main(question: str, *names: str) -> None:
    metadata = json.load(sys.stdin)
    libraries = [next(package for package in metadata["packages"] if package["name"] == name) for name in names]
    if question == "features":
        features = (feature for library in libraries for feature in library["features"])
        # Those that begin with `__` are only parts of the others.
        print(*(feature for feature in features if feature != "default" and not feature.startswith("__")))
    elif problems := [problem for library in libraries for problem in too_new(metadata, library)]:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main(*sys.argv[1:])
