"""From the text of an MLIR file to a spec with the claims that each of its kernels implies."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping

from verify.checks.context import Context
from verify.hardware.targets import DEFAULT_TARGET
from verify.importers.mlir.gpu import known_size
from verify.importers.mlir.kernels import Options, Translation, find_kernels, resolve_symbols, translate
from verify.importers.mlir.syntax import Operation
from verify.language.declarations import named_target
from verify.language.loader import RECURSION_LIMIT
from verify.language.text import check_size, normalise
from verify.model import expr as ex
from verify.model.expr import ONE
from verify.model.kernel import Kernel, Launch
from verify.model.source import Diagnostic, InputError
from verify.model.spec import Claim, Quantity, Spec, Subject, implied_claims
from verify.solver.settings import Settings, Undecided

Threads = tuple[int, int, int]


def load_mlir(
    text: str,
    threads: Threads | None = None,
    target: str | None = None,
    overrides: Mapping[str, int | bool] | None = None,
    settings: Settings | None = None,
    positional: bool = False,
) -> Spec:
    """Raises `InputError`. `positional` names parameters by the place of their argument."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    check_size(len(text))
    module = _parse(normalise(text))
    symbols = resolve_symbols(module)
    functions = list(find_kernels(module, symbols))
    if not functions:
        advice = "a kernel is a `gpu.func` marked `kernel`, or a public `func.func` that nothing calls"
        raise InputError("this file has no kernel", help=advice)
    spec = Spec(named_target(target or DEFAULT_TARGET), ())
    counts = Counter(function.attributes["sym_name"] for _, function in functions)
    meanings: dict[str, object] = {}
    for path, function in functions:
        name = function.attributes["sym_name"]
        name = name if counts[name] == 1 else (path + name).lstrip("_")
        name += f"_{len(spec.kernels)}" * any(kernel.name == name for kernel in spec.kernels)
        (x, y, z), warnings = _threads(function, threads)
        launch = Launch((ex.const(x), ex.const(y), ex.const(z)), (ONE, ONE, ONE), spec.target.warp_size)
        try:
            done = translate(name, function, launch, symbols, Options(meanings, overrides or {}, positional))
        except RecursionError:
            raise InputError("this kernel's operations are chained too deeply", function.span) from None
        meanings |= done.names.meanings
        spec = spec._replace(
            claims=(*spec.claims, *implied_claims(done.kernel), _min_barriers(done.kernel)),
            parameters=tuple({p.name: p for p in (*spec.parameters, *done.names.parameters.values())}.values()),
            assumptions=tuple(dict.fromkeys((*spec.assumptions, *done.facts))),
            tables=tuple(dict.fromkeys((*spec.tables, *done.names.tables.values()))),
            kernels=(*spec.kernels, done.kernel),
            settable=spec.settable | done.names.settable,
        )
        doubts = _doubts(Context(spec, settings or Settings()), done)
        spec = spec._replace(warnings=tuple(dict.fromkeys((*spec.warnings, *warnings, *doubts))))
    return spec


def _parse(text: str) -> Operation:
    try:
        from verify.importers.mlir.parsing import parse
    except ImportError:
        advice = "install them with `pip install 'layverify[mlir]'`"
        raise InputError("reading MLIR needs IREE's Python bindings", help=advice) from None
    try:
        return parse(text)
    except RecursionError:
        raise InputError("an expression or a type is nested too deeply") from None


def _threads(function: Operation, given: Threads | None) -> tuple[Threads, list[Diagnostic]]:
    known = known_size(function, "block")
    if known is None:
        if given is None:
            advice = "say `--threads 64`, or `--threads X,Y,Z`, or give it a `known_block_size`"
            raise InputError("this kernel does not say how many threads run it", function.span, advice)
        return given, []
    x, y, z = known
    message = f"this kernel is checked with its `known_block_size` of {x},{y},{z}, not with --threads"
    return (x, y, z), [] if given in (None, (x, y, z)) else [Diagnostic(message, function.span)]


def _min_barriers(kernel: Kernel) -> Claim:
    """A claim that always holds, for the sake of its value."""
    text = f"min_barriers({kernel.name})"
    quantity = Quantity("min_barriers", text, Subject(kernel=kernel), ex.var(text, 0, len(kernel.barriers)))
    return Claim(
        text, kernel.span, "expression", implied=True, expression=quantity.variable >= 0, quantities=(quantity,)
    )


def _doubts(context: Context, done: Translation) -> Iterator[Diagnostic]:
    """The warnings for what is assumed, and cannot be proved."""
    sites = context.sites(done.draft)
    for branch, warning in done.doubts.items():
        context.restart_clock()
        try:
            if context.prover.find(ex.all_of(sites.guards[branch], ex.not_(sites.value(branch.condition))), quick=True):
                yield warning
        except Undecided:
            yield warning
