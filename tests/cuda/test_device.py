"""On a real GPU: `pytest -m device`."""

import pytest

from tests.cuda.corpus import CORPUS
from tests.cuda.stand_in import context_of
from verify.cuda.nvcc import Nvcc
from verify.cuda.session import confirm
from verify.hardware.targets import find_target
from verify.report.device import reason

pytestmark = pytest.mark.device


def findings(gpu, text=None):
    if text and not find_target(gpu.card.architecture):
        pytest.skip(f"{gpu.card.architecture} is not a target")
    context = text and context_of(text, target=gpu.card.architecture)
    run = confirm(context, text is None, Nvcc(), gpu, lambda _: None)
    assert not run.broke_down
    assert not [(row.claim, reason(row.finding)) for row in run.rows if row.finding.status == "contradicted"]
    return {row.claim: row.finding.status for row in run.rows}


def test_the_card_contradicts_no_spec(gpu):
    texts = [path.read_text() for path in CORPUS]
    confirmed = 0
    for text in (text for text in texts if "active_sms(" not in text and "waves(" not in text):  # those name a device
        confirmed += list(findings(gpu, text).values()).count("confirmed")
    assert confirmed > 100


def test_the_card_follows_the_bank_model(gpu):
    assert len(findings(gpu)) == 11


def test_a_conflict_and_a_race_show(gpu):
    found = findings(
        gpu,
        """kernel k { threads 64; shared s : f32[64, 32]; write s[tid, 0]; b: barrier; read s[63 - tid, 0] }
        refute conflict_free(k)
        refute removable(k.b)""",
    )
    assert found["conflict_free(k)"] == found["removable(k.b)"] == found["race_free(k)"] == "confirmed"
