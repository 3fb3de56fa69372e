"""Turns a spec's names into identifiers that are free in the language being printed."""

import keyword
import re
from collections.abc import Callable, Iterable

from verify.emit.printer import HELPERS

_CPP_WORDS = frozenset(
    """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue contract_assert
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto if
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public
    register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct
    switch template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual void
    volatile wchar_t while xor xor_eq threadIdx blockIdx blockDim gridDim warpSize""".split()
)

# Macros of the compilers, and of the C headers that nvcc includes in every file.
_MACROS = re.compile(
    r"""linux|unix|i386|errno|stdin|stdout|stderr|math_errhandling|(cuda|hip)[A-Z].*|[LP]_(tmpnam|ctermid|cuserid|tmpdir)
    |NULL|EOF|BUFSIZ|S?NAN(F\d*X?|L)?|INFINITY|MAXFLOAT|NZERO|NFDBITS|NDEBUG|CUDARTAPI(_CDECL)?|E(DOM|RANGE|INVAL)|BYTE_ORDER
    |W(NOHANG|UNTRACED|STOPPED|EXITED|CONTINUED|NOWAIT)|(BIG|LITTLE|PDP)_ENDIAN|PIPE_BUF|MAX_(INPUT|CANON)
    |(CHAR|WORD|LONG)_BIT|M_(E|PI|PI_[24]|[12]_PI|2_SQRTPI|LN2|LN10|LOG2E|LOG10E|SQRT2|SQRT1_2)([fl]\d*x?)?
    |([SUW]?CHAR|U?SHRT|U?INT(\d+|PTR|MAX)?|U?L?LONG(_LONG)?|BOOL|S?SIZE|PTRDIFF|RAND|FLT|L?DBL)_(MIN|MAX|WIDTH)
    |(NAME|PATH|LINE|TMP|IOV|FOPEN|FILENAME|NGROUPS|RTSIG|DELAYTIMER|RE_DUP|EXPR_NEST|COLL_WEIGHTS|(HOST|LOGIN|TTY|CHARCLASS)_NAME)_MAX
    |(ADJ|AIO|BC|CLOCKS?|CU|CUDA|CUDART|EXIT|FD|FP|HIP|HUGE|LAYVERIFY|MATH|MB|MOD|MQ|NL|NV|PTHREAD|RENAME|SEEK|SEM|STA|TIMER?|XATTR)_[A-Z0-9_]+""",
    re.VERBOSE,
)


def taken_in_cpp(name: str) -> bool:
    return name in _CPP_WORDS or name in HELPERS or bool(_MACROS.fullmatch(name))


def taken_in_python(name: str) -> bool:
    return keyword.iskeyword(name) or name in ("min", "max", "range")


class Names:
    """One scope. A name that is free stays as it is; any other gets a `_`, and then a number."""

    def __init__(self, taken: Callable[[str], bool], wanted: Iterable[str] = ()) -> None:
        self.taken = taken
        wanted = list(wanted)
        self.of = {name: name for name in wanted if name == identifier(name) and not taken(name)}
        self.used = set(self.of)
        for name in wanted:
            if name not in self.of:
                self.of[name] = self.fresh(name)

    def fresh(self, wanted: str) -> str:
        name = stem = identifier(wanted)
        number = 0
        if self.taken(stem):
            stem = stem.rstrip("_")
            name = f"{stem}_"
        while name in self.used:
            number += 1
            name = f"{stem.rstrip('_')}_{number}"
        self.used.add(name)
        return name


def identifier(text: str) -> str:
    """ASCII, with no underscore first or doubled, as C++ keeps those for itself."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).lstrip("_")
    return name if name[:1].isalpha() else f"n{name}"
