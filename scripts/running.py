"""Compiling a module with Windlass and running it, for the scripts beside this."""

import resource
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HOST, EMULATED = "x86_64-linux-gnu", "aarch64-linux-gnu"
LOOPS = ROOT / "benches" / "corpus" / "loops"
LEVELS = ("-O0", "-O1", "-O2")


class Failed(Exception):
    """A command that didn't succeed."""


class Refused(Failed):
    """Windlass gave an error message in place of code."""


@dataclass(frozen=True)
class Way:
    level: str
    output: str  # "jit", "obj" or "asm"


def run(command: Sequence[str | Path], cpu_seconds: float | None = None) -> bytes:
    """What a command prints. Only a process with one thread may give `cpu_seconds`."""
    # Unlike a limit on the wall clock, this gives the same verdict on a busy machine.
    start_timer = partial(signal.setitimer, signal.ITIMER_PROF, cpu_seconds or 0)
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=300,
            check=False,
            cwd=ROOT,
            preexec_fn=start_timer if cpu_seconds else None,
        )
    except subprocess.TimeoutExpired as late:
        raise Failed(f"{Path(command[0]).name} ran out of time") from late
    if done.returncode == -signal.SIGPROF:
        raise Failed(f"{Path(command[0]).name} ran out of time")
    said = done.stderr.decode(errors="replace")[:1000].strip()
    if done.returncode == 1 and said.startswith("error: "):
        raise Refused(said)
    if done.returncode != 0:
        raise Failed(f"{Path(command[0]).name} gave status {done.returncode}: {said}")
    return done.stdout


def timed(command: Sequence[str | Path], expected: bytes) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    if run(command) != expected:
        raise Failed(f"{command[0]} printed the wrong thing")
    return used() - before


def least_times(
    executables: Sequence[Path], expected: bytes, rounds: int
) -> list[float]:
    """In milliseconds."""
    times = [[timed([each], expected) for each in executables] for _ in range(rounds)]
    return [1000 * min(column) for column in zip(*times, strict=True)]


def link_and_run(
    code: Path, target: str, cpu_seconds: float | None = None, flags: Sequence[str] = ()
) -> bytes:
    executable = code.with_suffix(".exe")
    run([f"{target}-gcc", *flags, code, "-o", executable, "-lm"])
    emulator = [] if target == HOST else ["qemu-aarch64", "-L", f"/usr/{target}"]
    return run([*emulator, executable], cpu_seconds)


def vectorise(source: Path, folder: Path, target: str) -> Path:
    """The IR that `clang -O2` makes of a C file, for `x86-64-v3` or for NEON."""
    module = folder / f"{source.stem}.ll"
    cpu = "-march=x86-64-v3" if target == HOST else "-march=armv8-a"
    exact = ["-ffp-contract=off", "-fno-math-errno"]
    flags = [f"--target={target}", cpu, "-O2", "-fPIE", *exact, "-S", "-emit-llvm"]
    run(["clang-22", *flags, source, "-o", module])
    return module


def settings(level: str) -> list[str]:
    return [level, "--threads", "1", "--self-check"]


def compile_to(code: Path, windlass: Path, module: Path, target: str, way: Way) -> None:
    flags = [*settings(way.level), "--target", target, "--emit", way.output]
    run([windlass.resolve(), "compile", module, *flags, "-o", code])


def execute(windlass: Path, module: Path, target: str, way: Way) -> bytes:
    """What the program prints. It must exit with status 0."""
    if way.output == "jit":
        return run([windlass.resolve(), "run", module, *settings(way.level)])
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch, "code.s" if way.output == "asm" else "code.o")
        compile_to(code, windlass, module, target, way)
        return link_and_run(code, target)
