import os

import pytest
from hypothesis import settings

# The tests' models are tiny, so optimising their code would take longer than running it.
if os.environ.get("REQUIRE_GPU") != "1":
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

from bcde_tf.runtime import start_tensorflow

start_tensorflow().config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
