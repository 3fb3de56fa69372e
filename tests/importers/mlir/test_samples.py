"""The kernels of `tests/data/mlir`, whose answers come from brute force and from MLIR's own pass."""

import json

import pytest

from tests.importers.mlir.support import SAMPLES, as_spec, run

RECORDS = json.loads((SAMPLES / "expected.json").read_text())


def each(records):
    return pytest.mark.parametrize("record", records, ids=lambda record: record["name"])


@each(RECORDS)
def test_races_and_fewest_barriers(record, capsys):
    status, out, _ = run(capsys, SAMPLES / f"{record['name']}.mlir", "--threads", 64, "--format", "json")
    document = json.loads(out)
    results = {result["claim"]: result for result in document["results"]}
    assert status == record["racy"]
    assert results["race_free(kernel)"]["verdict"] == ("refuted" if record["racy"] else "proved")
    assert results["min_barriers(kernel)"]["value"] == record["fewest"]
    assert not document["warnings"]
    if not record["racy"]:
        actions = [advice["action"] for advice in document["reports"][0]["barriers"]]
        assert (len(actions), len(actions) - actions.count("remove")) == (record["barriers"], record["fewest"])


@each([record for record in RECORDS if "pass_is_safe" in record])
def test_the_pass_is_judged(record, capsys):
    before, after = (SAMPLES / f"{record['name']}{suffix}.mlir" for suffix in ("", ".after"))
    status, out, _ = run(capsys, "compare", before, after, "--threads", 64)
    assert after.read_text().count("gpu.barrier") == record["pass_keeps"]
    assert status == (0 if record["pass_is_safe"] else 1)
    assert ("writes" in out and "reads" in out) != record["pass_is_safe"]


@each(RECORDS)
def test_the_imported_spec_agrees(record):
    results = as_spec((SAMPLES / f"{record['name']}.mlir").read_text()).results
    assert [r.claim for r in results if not r.holds] == ["race_free(kernel_)"] * record["racy"]
    assert results[-1].outcome.value == record["fewest"]
