"""Times `verify fix` against `verify` on each spec of tests/data/repair, as whole processes with no
flags, and prints a table. Each figure is the median of several runs, in which the two take turns."""

import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

SPECS = Path(__file__).parent.parent / "tests" / "data" / "repair"
VERIFY = str(Path(sys.executable).with_name("verify"))
ROUNDS = 5
TARGET = 20


def measure(arguments: list[str]) -> tuple[float, float]:
    """The CPU and wall seconds of one process."""
    start = time.perf_counter()
    process = subprocess.Popen([VERIFY, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"verify {' '.join(arguments)} exited with {process.returncode}")
    return usage.ru_utime + usage.ru_stime, time.perf_counter() - start


def row(path: Path) -> str:
    done = subprocess.run([VERIFY, "fix", path], capture_output=True, text=True, check=True)
    gained = re.search(r"^kernel k: ways .*shared bytes (?:\d+ -> )?(\d+),.* (\d+)$", done.stderr, re.MULTILINE)
    known = re.match(r"# best known: bytes (\d+), barriers (\d+)", path.read_text())
    assert gained and known
    runs = [(*measure([str(path)]), *measure(["fix", str(path)])) for _ in range(ROUNDS)]
    check_cpu, check_wall, fix_cpu, fix_wall = map(statistics.median, zip(*runs, strict=True))
    ratios = fix_cpu / check_cpu, fix_wall / check_wall
    cells = [
        f"`{path.relative_to(SPECS).as_posix()}`",
        ", ".join(gained.groups()),
        ", ".join(known.groups()),
        f"{check_cpu:.2f} s, {check_wall:.2f} s",
        f"{fix_cpu:.2f} s, {fix_wall:.2f} s",
        f"{ratios[0]:.1f}, {ratios[1]:.1f}",
        f"at most {TARGET}" + ("" if max(ratios) <= TARGET else ": **missed**"),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    print("| Spec | Bytes, barriers | Best known | `verify`: CPU, wall | `verify fix`: CPU, wall | Ratios | Target |")
    print("|---|---|---|---|---|---|---|")
    for path in sorted(SPECS.rglob("*.lay"), key=lambda path: (len(path.parts), path)):
        print(row(path), flush=True)


if __name__ == "__main__":
    main()
