"""The server programs, and how cargo builds them."""

import json
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from harness import BenchError

WORKSPACE = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Program:
    package: str
    binary: str
    features: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    """What a client must send to be let in."""
    workloads: tuple[str, ...] = ("add", "order", "echo", "list", "start")
    """What it is measured on."""
    signs_in: bool = False
    """Whether a client must get a token from it."""
    commit: str = ""
    """The commit to build it from, if not the working tree."""

    @property
    def target(self) -> Path:
        """Each package has its own, so that one can be built from nothing without touching the others."""
        return WORKSPACE / "target" / (self.commit or self.package)

    def build(self) -> Path:
        """Build this package alone, since cargo would otherwise give it the features that the others ask for."""
        selection = ["--package", self.package, "--bin", self.binary, "--features", self.features]
        # A compiler cache would make a clean build less than clean.
        place = [f"--target-dir={self.target}", '--config=build.rustc-wrapper=""']
        if self.commit:
            place.append(f"--manifest-path={self._export() / 'bench/Cargo.toml'}")
        output = cargo("build", "--release", "--message-format=json-render-diagnostics", *selection, *place)
        return next(Path(path) for line in output.splitlines() if (path := json.loads(line).get("executable")))

    def _export(self) -> Path:
        source = self.target / "source"
        if not (source / "bench/Cargo.toml").exists():
            source.mkdir(parents=True, exist_ok=True)
            archive = subprocess.check_output(["git", "archive", self.commit], cwd=WORKSPACE.parent)
            subprocess.run(["tar", "--extract"], input=archive, cwd=source, check=True)
        return source


PROGRAMS = {
    "floor": Program("bench-floor", "bench-floor"),
    "ours": Program("bench-ours", "bench-ours"),
    "release": Program("bench-ours", "bench-ours", workloads=("add",), commit="889be20"),
    "guarded": Program(
        "bench-ours", "bench-guarded", headers={"Authorization": "Bearer secret"}, workloads=("add", "start")
    ),
    "keyed": Program("bench-ours", "bench-signed-in", "studies", {"Authorization": "Bearer secret"}, ("add",)),
    "signed-in": Program("bench-ours", "bench-signed-in", "studies", workloads=("add",), signs_in=True),
    "untyped": Program("bench-ours", "bench-untyped", features="studies", workloads=("order",)),
    "tasks": Program("bench-ours", "bench-tasks", features="studies", workloads=("poll",)),
    "rmcp": Program("bench-rmcp", "bench-rmcp"),
    "tower-mcp": Program("bench-tower-mcp", "bench-tower-mcp"),
}
SCALING = Program("bench-ours", "bench-scaling", features="studies")
CATALOGS = Program("bench-ours", "bench-catalogs", features="studies")
GRAPHILE_WORKER = Program("bench-graphile-worker", "bench-graphile-worker")
IMPORT = Program("bench-ours", "bench-import", features="studies")


def cargo(*args: str) -> str:
    done = subprocess.run(["cargo", "--quiet", *args], cwd=WORKSPACE, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise BenchError(f"cargo {' '.join(args)} failed")
    return done.stdout
