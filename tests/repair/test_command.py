"""`verify fix` as a user runs it."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import DATA
from verify.cli import fix as cli
from verify.cli.main import main

RACY = "kernel k {\r\n  threads 64\r\n  shared s : f32[64]\r\n  write s[tid]\r\n  read s[63 - tid] }"
MENDED = RACY.replace("  read", "  barrier\r\n  read")
HOPELESS = RACY.replace("threads 64", "threads 64; grid 2; global g : f32[64]; write g[tid]")


@pytest.fixture
def run(tmp_path, capfdbinary, monkeypatch):
    """Runs the command in a folder that holds `a.lay`, and gives its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(text, *arguments, file="a.lay"):
        (tmp_path / "a.lay").write_bytes(text.encode())
        status = main(["fix", file, *arguments])
        out, err = capfdbinary.readouterr()
        return status, out.decode(), err.decode()

    return run


def saved():
    with open("a.lay", "rb") as file:
        return file.read().decode()


def test_the_spec_goes_to_standard_output_and_the_gains_to_standard_error(run):
    text = (DATA / "repair" / "transpose.lay").read_text()
    status, out, err = run(text)
    swizzle = "swizzled(vec=1, per_phase=1, max_phase=32)"
    assert (status, out, saved()) == (0, text.replace("row_major", swizzle).replace("  barrier\n}", "}"), text)
    assert [line for line in err.splitlines() if not line.endswith(" s")] == [
        f"layout Tile (line 2), for k.t: {swizzle}",
        "  ways 32 -> 1, bytes 4096",
        "  Triton: #ttg.swizzled_shared<{vec = 1, perPhase = 1, maxPhase = 32, order = [1, 0]}>",
        "  CuTe: Sw<5,0,5> o _0 o (32, 32) : (32, 1)",
        "kernel k: deleted the barrier on line 9",
        "kernel k: ways 32 -> 1, shared bytes 4096, blocks per SM 8, barriers 2 -> 1",
        "verified: 10 of 10 claims hold",
    ]


def test_standard_input_comes_back_byte_for_byte_in_any_locale():
    mark, environment = "\ufeff# é\r\n", os.environ | {"PYTHONIOENCODING": "ascii"}
    argv = [sys.executable, "-m", "verify", "fix", "-"]
    done = subprocess.run(argv, input=(mark + RACY).encode(), capture_output=True, env=environment)
    assert (done.returncode, done.stdout) == (0, (mark + MENDED).encode())


def test_the_diff_applies(run):
    if not shutil.which("patch") and not os.environ.get("CI"):
        pytest.skip("patch is not installed")
    status, out, _ = run(RACY, "--diff")
    subprocess.run(["patch", "--binary", "-p0"], input=out.encode(), check=True, capture_output=True)
    assert (status, saved()) == (0, MENDED)
    assert run(MENDED, "--diff")[:2] == (0, "")


def test_write_replaces_the_file_that_a_link_leads_to_and_keeps_its_mode(run):
    run(RACY)
    os.chmod("a.lay", 0o640)
    os.symlink("a.lay", "link.lay")
    assert run(RACY, "--write", file="link.lay")[:2] == (0, "")
    assert saved() == MENDED and os.path.islink("link.lay") and os.stat("a.lay").st_mode & 0o777 == 0o640
    assert sorted(os.listdir()) == ["a.lay", "link.lay"]


def test_write_does_not_touch_a_file_with_nothing_to_repair(run):
    run(MENDED)
    before = os.stat("a.lay").st_ino
    status, _, err = run(MENDED, "--write")
    assert (status, os.stat("a.lay").st_ino) == (0, before) and "nothing changed" in err


def test_write_leaves_the_file_if_the_result_is_not_verified(run):
    status, out, err = run(HOPELESS, "--write")
    assert (status, saved()) == (1, HOPELESS) and "barrier" in out
    assert "two blocks race" in err and "refuted: race_free(k)" in err and "a.lay was not written" in err


def test_write_leaves_the_file_if_the_repair_is_only_right_for_one_override(run):
    text = "param N in 0..=1\n" + MENDED.replace("63 - tid", "tid ^ N")
    status, out, err = run(text, "--write", "-D", "N=0")
    assert (status, saved()) == (1, text) and "barrier" not in out and "would break `prove race_free(k)`" in err


def test_a_write_that_fails_leaves_the_file_whole(run, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    status, _, err = run(RACY, "--write")
    assert (status, saved(), os.listdir()) == (2, RACY, ["a.lay"]) and "No space left" in err


def test_an_edit_made_during_the_search_is_not_overwritten(run, monkeypatch):
    def edit_then_fix(*arguments, real=cli.fix_text):
        with open("a.lay", "a") as file:
            file.write("# mine")
        return real(*arguments)

    monkeypatch.setattr(cli, "fix_text", edit_then_fix)
    status, _, err = run(RACY, "--write")
    assert (status, saved()) == (2, RACY + "# mine") and "changed during the search" in err


def test_a_search_with_no_time_says_so_and_changes_nothing(run):
    status, out, err = run(RACY, "--timeout", "1e-9")
    assert (status, out) == (1, RACY) and "ran out of time" in err and "exists in these families" not in err


def test_a_long_search_shows_progress(run, monkeypatch):
    monkeypatch.setattr(cli, "QUIET_SECONDS", 0)
    real, shown = cli.fix_text, cli.threading.Event()

    def slow(job, only, narrow, progress):
        progress("layouts")
        monkeypatch.setattr(cli, "print", lambda line, **_: "searching for layouts" in line and shown.set(), False)
        shown.wait(60)
        return real(job, only, narrow)

    monkeypatch.setattr(cli, "fix_text", slow)
    assert run(RACY)[0] == 0 and shown.is_set()


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("kernel k {", [], "a.lay:1:"),
        ("kernel k {", ["-D", "N=1"], "a.lay:1:"),
        (RACY, ["-D", "N=1"], "no constant or parameter has this name"),
        (RACY, ["--only", "layouts", "--narrow"], "--narrow changes barriers"),
        (RACY, ["--only", "both"], "invalid choice"),
    ],
)
def test_bad_input_exits_2(run, text, arguments, message):
    status, out, err = run(text, "--write", *arguments)
    assert (status, out, saved()) == (2, "", text) and message in err


@pytest.mark.parametrize(
    ("file", "message"),
    [("none.lay", "cannot read"), ("-", "regular file"), (".", "regular file"), ("k.mlir", "verify import")],
)
def test_what_is_no_spec_file_exits_2(run, file, message):
    status, _, err = run(RACY, "--write", file=file)
    assert status == 2 and message in err
