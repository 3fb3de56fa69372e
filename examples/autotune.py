"""An autotuner's filter: keep only the configurations that are worth compiling.

python examples/autotune.py [TARGET]
"""

import sys
from pathlib import Path

import verify

SPEC = Path(__file__).with_name("tuned_gemm.lay")


def worth_compiling(row: verify.Configuration) -> bool:
    """Everything is proved, `fits` too, and a second block can hide the first one's loads."""
    return all(row.claims.values()) and (row.kernels["gemm"].blocks_per_sm or 0) >= 2


def main(target: str | None = None) -> None:
    rows = verify.Spec.from_file(SPEC, target=target).sweep()
    kept = [row for row in rows if worth_compiling(row)]
    for row in kept:
        print(row.parameters)  # compile and time this one
    print(f"{len(kept)} of {len(rows)} configurations are worth compiling")


if __name__ == "__main__":
    main(*sys.argv[1:2])
