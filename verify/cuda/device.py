"""All that the rest of the package knows of a GPU."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Unavailable(Exception):
    """A tool or the GPU is missing, or does not work. The message says how to get it, in one line."""


class DeviceError(Exception):
    """The driver refused a call."""


class Card(NamedTuple):
    """`shared_per_block` is in bytes, with the opt-in."""

    name: str
    architecture: str
    sms: int
    shared_per_block: int
    threads_per_block: int


class Build(NamedTuple):
    source: str
    architecture: str
    cubin: bytes


class Call(NamedTuple):
    """A launch. `inputs` and `outputs` are 64-bit words; the outputs and `memory` bytes start as zeros."""

    kernel: str
    blocks: int
    threads: int
    shared_bytes: int
    inputs: Sequence[int]
    outputs: int
    memory: int = 0


class Residency(NamedTuple):
    blocks: int
    registers: int


class Device(Protocol):
    """Each method raises `DeviceError`."""

    card: Card

    def load(self, build: Build) -> None: ...

    def launch(self, call: Call) -> Sequence[int]:
        """The outputs, unsigned."""

    def residency(self, kernel: str, threads: int, shared_bytes: int) -> Residency:
        """The driver's count of resident blocks, for sizes that one block may have."""
