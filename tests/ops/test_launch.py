import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import torch

from hueproof.color import shift_hue


def turned(batch):
    return shift_hue(torch.stack(batch), 33)


def test_kernels_run_in_data_loader_workers_and_on_several_threads():
    images = torch.rand(8, 3, 128, 128)
    threads, expected = torch.get_num_threads(), shift_hue(images, 33)
    assert torch.get_num_threads() == threads
    loader = torch.utils.data.DataLoader(images, 4, num_workers=1, collate_fn=turned, multiprocessing_context="fork")
    assert torch.equal(torch.cat(list(loader)), expected)
    with ThreadPoolExecutor(4) as pool:
        assert all(torch.equal(x, expected) for x in pool.map(lambda _: shift_hue(images, 33), range(16)))


def test_kernels_are_compiled_once_and_stay_apart_in_the_cache(tmp_path):
    code = (
        "import sys, torch; from hueproof import color; images = torch.rand(3, 128, 128); torch.set_num_threads(2)\n"
        "for convert in map(vars(color).get, sys.argv[1:]):\n"
        "    assert torch.allclose(convert(images), convert(images.double()).float(), atol=1e-4), convert"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    first, second, both = (
        subprocess.check_output([sys.executable, "-c", code, *names], env=environment, text=True)
        for names in (["rgb_to_linear"], ["linear_to_rgb"], ["rgb_to_linear", "linear_to_rgb"])
    )
    assert "data saved" in first and "data saved" in second
    assert "data loaded" in both and "data saved" not in both
