import pytest
from helpers import python

from reproduce.reporting import verify
from reproduce.running.records import Record


def test_the_published_model_scores_as_its_record_says(tmp_path):
    printed = python("-m", "reproduce.reporting.verify", "--runs", tmp_path / "new", check=True).stdout
    assert "They agree" in printed
    assert (tmp_path / "new/verify.png").read_bytes().startswith(b"\x89PNG")
    assert verify.RUN.model_file.stat().st_size < 4e6


@pytest.mark.parametrize("gap", [-0.03, float("nan")])
def test_a_loss_that_is_not_the_records_fails(gap, tmp_path, monkeypatch):
    record = Record.read(verify.RUN.record_file)
    monkeypatch.setattr(verify, "score", lambda *_: record.test_loss + gap)
    with pytest.raises(ValueError, match="differ by more than"):
        verify.verify(verify.RUN, tmp_path / "verify.png")
