import os
import stat

import numpy as np
import pytest
from safetensors.numpy import load_file

from ernie_vil_ft.formats.tensor_files import save_weights
from support import posix_only


@posix_only
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o007, 0o660), (0o077, 0o600)])
def test_a_tensor_file_follows_the_umask(umask, mode, tmp_path):
    path = tmp_path / "weights.safetensors"
    earlier = os.umask(umask)
    try:
        save_weights({"bias": np.ones(2)}, path)
    finally:
        os.umask(earlier)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert list(tmp_path.iterdir()) == [path]
    assert load_file(str(path))["bias"].tolist() == [1, 1]
