"""Compiles CUDA source with nvcc."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from verify.cuda.device import Build, Unavailable


class Nvcc:
    """Raises `Unavailable`, as its methods do."""

    def __init__(self) -> None:
        path = shutil.which("nvcc")
        if path is None:
            raise Unavailable("nvcc is not on the PATH; install NVIDIA's CUDA toolkit, and add its bin folder")
        self.path = str(Path(path).absolute())
        self.architectures = self._run("--list-gpu-code").split()

    def _run(self, *arguments: str, folder: str | None = None) -> str:
        try:
            done = subprocess.run([self.path, *arguments], cwd=folder, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise Unavailable(f"cannot run {self.path}: {error.strerror}; install NVIDIA's CUDA toolkit") from None
        if done.returncode:
            lines = (done.stderr + done.stdout).strip().splitlines() or [f"exit status {done.returncode}"]
            cause = next((line for line in lines if "error" in line or "fatal" in line), lines[0])
            raise Unavailable(f"nvcc failed: {cause.strip()}; --keep DIR saves the source")
        return done.stdout

    def nearest(self, architecture: str) -> str:
        """The architecture itself, or else the oldest that this nvcc compiles for."""
        return architecture if architecture in self.architectures or not self.architectures else self.architectures[0]

    def compile(self, source: str, architecture: str) -> Build:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe.cu").write_text(source, encoding="utf-8")
            self._run("-cubin", "-std=c++14", f"-arch={architecture}", "-o", "probe.cubin", "probe.cu", folder=folder)
            return Build(source, architecture, Path(folder, "probe.cubin").read_bytes())
