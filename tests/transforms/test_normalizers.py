import warnings

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy.optimize import nnls
from skimage.color import rgb2lab
from sklearn.decomposition import DictionaryLearning
from torchstain.torch.normalizers import TorchMacenkoNormalizer, TorchReinhardNormalizer

from hueproof import InputError
from hueproof.stored_kinds import build_layer, describe_layer
from hueproof.transforms import Macenko, Reinhard, Vahadane

KINDS = [Macenko, Reinhard, Vahadane]


def levels_apart(first, second):
    return (first.float() - second.float()).abs()


def assert_equals_torchstain(reference, patches):
    macenko = TorchMacenkoNormalizer()
    macenko.fit(reference)
    reinhard = TorchReinhardNormalizer()
    reinhard.fit(reference)
    expected = {
        Macenko: [macenko.normalize(patch, stains=False)[0].permute(2, 0, 1) for patch in patches],
        Reinhard: [reinhard.normalize(patch).permute(2, 0, 1) for patch in patches],
    }
    for kind, pictures in expected.items():
        # torchstain rounds down, and we round to the nearest level.
        assert levels_apart(kind().fit(reference)(patches), torch.stack(pictures) + 0.5).max() <= 1.5, kind


def test_macenko_and_reinhard_equal_torchstain(tissue):
    assert_equals_torchstain(tissue[0], tissue[1:])


def test_they_equal_torchstain_on_real_patches(real_data):
    paths = sorted((real_data / "mitoses" / "patches").iterdir())[::150]
    patches = torch.from_numpy(np.stack([Image.open(path) for path in paths])).permute(0, 3, 1, 2)
    assert_equals_torchstain(patches[0].contiguous(), patches[1:].contiguous())


def test_vahadane_equals_scikit_learn_and_scipy(tissue):
    def separate(patch):
        pixels = patch.flatten(1).T.numpy().astype(float)
        densities = -np.log((pixels + 1) / 256)
        learner = DictionaryLearning(
            2, alpha=0.1, fit_algorithm="cd", positive_dict=True, positive_code=True, max_iter=60, random_state=0
        )
        with warnings.catch_warnings(action="ignore"):
            stains = learner.fit(densities[rgb2lab(pixels / 255)[:, 0] < 80][::5]).components_
        stains = stains[np.argsort(-stains[:, 0])]
        amounts = np.array([nnls(stains.T, density)[0] for density in densities])
        return stains, amounts, np.percentile(amounts, 99, axis=0)

    wanted_stains, _, wanted_strengths = separate(tissue[0])
    _, amounts, strengths = separate(tissue[1])
    expected = 255 * np.exp(-(amounts * wanted_strengths / strengths) @ wanted_stains)
    normalizer = Vahadane().fit(tissue[0])
    np.testing.assert_allclose(normalizer.stains, wanted_stains, atol=0.015)
    assert levels_apart(normalizer(tissue[1]).flatten(1).T, torch.from_numpy(expected)).mean() < 1.5


@pytest.mark.parametrize("kind", KINDS)
def test_laboratories_come_closer(kind, tissue):
    def spread(patches):
        return patches.float().mean((2, 3)).std(0).mean()

    assert spread(kind().fit(tissue[0])(tissue)) < 0.4 * spread(tissue)


@pytest.mark.parametrize("kind", KINDS)
def test_compiled_loops_equal_tensor_operations(kind, tissue, monkeypatch):
    normalizer = kind().fit(tissue[0])
    compiled = normalizer(tissue)
    assert torch.equal(normalizer(tissue[1]), compiled[1])
    assert np.array_equal(normalizer(tissue.permute(0, 2, 3, 1).numpy()), compiled.permute(0, 2, 3, 1))
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    assert levels_apart(normalizer(tissue / 255) * 255, compiled).max() < 0.6


@pytest.mark.parametrize("compiles", ["0", "1"])
@pytest.mark.parametrize("kind", KINDS)
def test_blank_patches_are_left_as_they_are(kind, compiles, tissue, monkeypatch):
    monkeypatch.setenv("HUEPROOF_COMPILE", compiles)
    blanks = torch.tensor([0, 128, 244, 255, 243], dtype=torch.uint8).view(5, 1, 1, 1).repeat(1, *tissue.shape[1:])
    blanks[4] += torch.randint(4, tissue.shape[1:], dtype=torch.uint8)
    blanks[2, 1] = 120  # flat pink
    normalised = kind()(torch.cat([blanks, tissue[:1]]))
    assert torch.equal(normalised[:5], blanks)
    assert torch.equal(normalised[5], kind()(tissue[0]))
    assert torch.equal(kind()(tissue[:, :, :1, :1]), tissue[:, :, :1, :1])
    with pytest.raises(InputError, match="no stained tissue"):
        kind().fit(blanks[4])


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_are_finite_on_blank_patches_too(kind, tissue, monkeypatch):
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    patches = torch.cat([tissue[:1] / 255, torch.ones(1, *tissue.shape[1:]), torch.zeros(1, *tissue.shape[1:])])
    (gradient,) = torch.autograd.grad(kind()(patches.requires_grad_()).sum(), patches)
    assert gradient.isfinite().all()
    assert gradient[0].abs().mean() > 0.1


@pytest.mark.parametrize("kind", KINDS)
def test_pictures_of_any_kind_and_size_are_pooled(kind, tissue, monkeypatch):
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    top, bottom = tissue[0].permute(1, 2, 0).numpy()[:20], tissue[0, :, 20:] / 255
    pooled = kind().fit([Image.fromarray(top), bottom])
    torch.testing.assert_close(pooled.state_dict(), kind().fit(tissue[0]).state_dict(), atol=1e-3, rtol=0)
    with pytest.raises(InputError, match="no reference pictures"):
        kind().fit([])


@pytest.mark.parametrize("kind", KINDS)
def test_a_normalizer_is_stored_and_exported(kind, tissue, monkeypatch):
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    monkeypatch.setattr("hueproof.transforms.vahadane._STEPS", 2)  # each one takes a second to export
    fitted = kind().fit(tissue[2])
    rebuilt = build_layer(describe_layer(fitted)).eval()
    rebuilt.load_state_dict(fitted.state_dict())
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    in_front = torch.nn.Sequential(rebuilt).eval()
    program = torch.onnx.export(in_front, (tissue[:2] / 255,), dynamic_shapes=(free,), dynamo=True, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    patches = torch.cat([tissue[:, :, :50, :41] / 255, torch.ones(1, 3, 50, 41)])
    (exported,) = session.run(None, {session.get_inputs()[0].name: patches.numpy()})
    np.testing.assert_allclose(exported, fitted(patches), atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_other_precisions_give_the_same_pixels(kind, tissue, monkeypatch):
    monkeypatch.setenv("HUEPROOF_COMPILE", "0")
    expected = kind()(tissue / 255)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(kind()(tissue / 255), expected)
    for dtype in (torch.float16, torch.float64):
        found = kind()((tissue / 255).to(dtype))
        assert found.dtype == dtype
        assert levels_apart(found * 255, expected * 255).mean() < 0.5
