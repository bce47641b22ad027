import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter


def draw_tissue(seed, haematoxylin, eosin, size=(61, 70)):
    """Nuclei on stroma, as bytes (3, H, W), from the Beer-Lambert law."""
    random = np.random.default_rng(seed)
    blobs = gaussian_filter(random.normal(size=(2, *size)), (0, 2.5, 2.5))
    blobs /= blobs.std()
    nuclei = np.clip(blobs[0] - 0.3, 0, 1.5)
    stroma = np.clip(0.9 + 0.4 * blobs[1], 0, None) * (1 - nuclei / 1.5)
    density = np.multiply.outer(haematoxylin, nuclei) + np.multiply.outer(eosin, stroma)
    levels = 245 * np.exp(-density) + random.normal(0, 1.5, density.shape)
    return torch.from_numpy(levels.round().clip(0, 255).astype(np.uint8))


@pytest.fixture(scope="session")
def tissue():
    """Three patches (3, 3, H, W) from three imagined laboratories."""
    return torch.stack(
        [
            draw_tissue(0, (0.65, 0.80, 0.35), (0.22, 0.90, 0.35)),
            draw_tissue(1, (0.95, 1.05, 0.40), (0.20, 0.60, 0.30)),
            draw_tissue(2, (0.50, 0.70, 0.45), (0.25, 1.10, 0.65)),
        ]
    )
