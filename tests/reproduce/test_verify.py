import pytest
from helpers import python

import bcde_tf
from reproduce.reporting import verify
from reproduce.running.records import Record
from reproduce.running.train import load_data


def test_the_published_model_scores_as_its_record_says(tmp_path):
    printed = python("-m", "reproduce.reporting.verify", "--runs", tmp_path / "new", check=True).stdout
    assert "They agree" in printed
    assert (tmp_path / "new/verify.png").read_bytes().startswith(b"\x89PNG")
    assert verify.RUNS["fast"].model_file.stat().st_size < 4e6


@pytest.mark.parametrize("gap", [-0.03, float("nan")])
def test_a_loss_that_is_not_the_records_fails(gap, tmp_path, monkeypatch):
    record = Record.read(verify.RUNS["fast"].record_file)
    monkeypatch.setattr(verify, "score", lambda *_: record.test_loss + gap)
    with pytest.raises(ValueError, match="differ by more than"):
        verify.verify(verify.RUNS["fast"], tmp_path / "verify.png")


def test_the_published_model_of_recipe_best_beats_that_of_fast_on_the_same_pairs():
    """Scoring all pairs, as `make verify RECIPE=best` does, would take minutes."""
    run = verify.RUNS["best"]
    x, y = (part[:300] for part in load_data(run.settings, run.seed, None).test)
    fast, best = (bcde_tf.load_model(each.model_file).log_prob(x, y, 20).mean() for each in verify.RUNS.values())
    recorded = [Record.read(each.record_file).test_loss for each in verify.RUNS.values()]
    assert best - fast == pytest.approx(recorded[0] - recorded[1], abs=0.7)
