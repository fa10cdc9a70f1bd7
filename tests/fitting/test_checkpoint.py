import os
from pathlib import Path

import pytest
import torch

from earmark.errors import Unavailable
from earmark_trainer.fitting.checkpoint import Checkpoint


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_named_and_the_last_checkpoint_is_kept(tmp_path):
    checkpoint = Checkpoint(tmp_path / "run.pt", "run")
    checkpoint.save({"epoch": 1})
    (tmp_path / f"run.pt.{os.getpid()}.partial").symlink_to("/dev/full")
    with pytest.raises(Unavailable, match="No space left on device"):
        checkpoint.save({"epoch": 2, "weights": torch.ones(100_000)})
    assert checkpoint.load() == {"epoch": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["run.pt"]
