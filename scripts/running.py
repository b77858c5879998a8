"""Compiling a module with Windlass and running it, for the scripts beside this."""

import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOST, EMULATED = "x86_64-linux-gnu", "aarch64-linux-gnu"
LEVELS = ("-O0", "-O1")


class Failed(Exception):
    """A command that didn't succeed."""


class Refused(Failed):
    """Windlass gave an error message in place of code."""


@dataclass(frozen=True)
class Way:
    level: str
    output: str  # "jit", "obj" or "asm"


def run(command: Sequence[str | Path], seconds: int = 300) -> bytes:
    try:
        done = subprocess.run(
            command, capture_output=True, timeout=seconds, check=False, cwd=ROOT
        )
    except subprocess.TimeoutExpired as late:
        raise Failed(f"{Path(command[0]).name} ran out of time") from late
    said = done.stderr.decode(errors="replace")[:1000].strip()
    if done.returncode == 1 and said.startswith("error: "):
        raise Refused(said)
    if done.returncode != 0:
        raise Failed(f"{Path(command[0]).name} gave status {done.returncode}: {said}")
    return done.stdout


def link_and_run(code: Path, target: str, seconds: int) -> bytes:
    executable = code.with_suffix(".exe")
    run([f"{target}-gcc", code, "-o", executable, "-lm"])
    emulator = [] if target == HOST else ["qemu-aarch64", "-L", f"/usr/{target}"]
    return run([*emulator, executable], seconds)


def execute(
    windlass: Path, module: Path, target: str, way: Way, seconds: int = 300
) -> bytes:
    """What the program prints. It must exit with status 0."""
    common: list[str | Path] = [module, way.level, "--threads", "1", "--self-check"]
    if way.output == "jit":
        return run([windlass.resolve(), "run", *common], seconds)
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch, "code.s" if way.output == "asm" else "code.o")
        flags = ["--target", target, "--emit", way.output]
        run([windlass.resolve(), "compile", *common, *flags, "-o", code])
        return link_and_run(code, target, seconds)
