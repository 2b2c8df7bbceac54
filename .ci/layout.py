"""usage: layout.py SRC...

Fails if a crate's `src/` has too many entries, or if the entries of any folder import one another in a circle.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

MAX_ENTRIES = 14

# A name that a macro defines has no definition to stop at.
MAX_HOPS = 8

Module = tuple[str, ...]

USE = re.compile(r"(pub(?:\([^)]*\))?\s+)?\buse\s+([^;]+);")
COMMENT_OR_STRING = re.compile(r"""//[^\n]*|r#"(?:.|\n)*?"#|'\\?"'|"(?:\\(?:.|\n)|[^"\\])*\"""")


def expand(tree: str, prefix: Module = ()) -> Iterator[tuple[str, Module]]:
    """Each name that a `use` declaration brings in, with its path."""
    head, brace, rest = tree.partition("{")
    head, _, alias = head.strip().partition(" as ")
    path = prefix + tuple(re.findall(r"\w+", head))
    if not brace:
        path = path[:-1] if len(path) > 1 and path[-1] == "self" else path
        if head:
            yield alias or path[-1], path
        return
    depth, start = 0, 0
    for at, mark in enumerate(rest):
        depth += (mark == "{") - (mark == "}")
        if depth < 0 or (depth == 0 and mark == ","):
            yield from expand(rest[start:at], path)
            start = at + 1


class Crate:
    def __init__(self, src: Path) -> None:
        self.code: dict[Module, str] = {}
        self.imports: dict[Module, dict[str, Module]] = {}
        for file in src.rglob("*.rs"):
            parts = file.relative_to(src).with_suffix("").parts
            module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
            text = COMMENT_OR_STRING.sub("", file.read_text())
            self.imports[module] = {name: path for _, tree in USE.findall(text) for name, path in expand(tree)}
            self.code[module] = USE.sub("", text)

    def home(self, module: Module, path: Module, hops: int = 0) -> Module | None:
        """The module that defines what `path` names in `module`, unless that is in another crate."""
        for at, name in enumerate(path):
            if name in ("crate", "super", "self"):
                module = {"crate": (), "super": module[:-1], "self": module}[name]
            elif (*module, name) in self.code:
                module = (*module, name)
            elif re.search(rf"\b(struct|enum|trait|type|fn|const|static|macro_rules!)\s+{name}\b", self.code[module]):
                return module
            elif imported := self.imports[module].get(name):
                is_ours = imported[0] in ("crate", "super", "self") or (*module, imported[0]) in self.code
                return self.home(module, imported + path[at + 1 :], hops + 1) if is_ours and hops < MAX_HOPS else None
            else:
                return None
        return module

    def uses(self, module: Module) -> set[Module]:
        """The modules that its code names. Re-exporting is no use."""
        paths = {
            tuple(path.split("::")) for path in re.findall(r"(?<![\w.:])(?<!mod )\w+(?:::\w+)*", self.code[module])
        }
        homes = (self.home(module, path) for path in paths if len(path) > 1 or path[0] in self.imports[module])
        return {home for home in homes if home is not None and home != module}

    def circles(self) -> Iterator[str]:
        graphs: dict[Module, dict[str, set[str]]] = {}
        for module in self.code:
            for used in self.uses(module):
                differing = (at for at, (a, b) in enumerate(zip(module, used, strict=False)) if a != b)
                common = next(differing, min(len(module), len(used)))
                source, target = ((*each, "mod.rs")[common] for each in (module, used))
                graphs.setdefault(module[:common], {}).setdefault(source, set()).add(target)
        for folder, graph in sorted(graphs.items()):
            while True:
                try:
                    TopologicalSorter(graph).prepare()
                    break
                except CycleError as error:
                    circle = error.args[1][::-1]
                    yield f"{'/'.join(folder)}: {' -> '.join(circle)}"
                    graph[circle[0]].remove(circle[1])


def mistakes(src: Path) -> Iterator[str]:
    entries = len(list(src.iterdir()))
    if entries > MAX_ENTRIES:
        yield f"{src} has {entries} entries, and may have {MAX_ENTRIES}"
    yield from (f"{src}/{circle}" for circle in Crate(src).circles())


if __name__ == "__main__":
    sys.exit("\n".join(mistake for src in sys.argv[1:] for mistake in mistakes(Path(src))) or 0)
