import dataclasses
import io
import json

import numpy as np
import pyarrow.parquet as pq
import pytest
import timm
import torch
import transformers
from PIL import Image
from torchvision.transforms.v2.functional import adjust_hue

import hueproof
from hueproof import InputError, audit
from hueproof.color import ACTIONS, CAMERA, ColorAction, Jitter


def test_probes_find_a_planted_reliance_on_colour(colour_reader, by_colour):
    result = audit(colour_reader, by_colour, probes="all")
    hue = result.sweeps["hue"]
    assert result.accuracy == 1 and hue.amounts == list(range(-180, 181, 10)) and hue.worst == 0
    assert all(
        score == (abs(turn) < 60) for turn, score in zip(hue.amounts, hue.scores, strict=True) if abs(turn) != 60
    )
    assert all(result.sweeps[name].worst < 0.4 for name in ("lab-hue", "iso-hue", "sat"))
    assert result.sweeps["exposure"].worst == 1 and result.sweeps["temperature"].outcomes[0].confidence_right < 1
    scores = {name: outcome.score for name, outcome in result.variants.items()}
    assert (scores["swap-gbr"], scores["mirror"], scores["rotation-90"]) == (0, 1, 1)
    assert [scores[name] for name in ("swap-rbg", "only-red", "grey")] == pytest.approx([1 / 3] * 3, abs=0.15)
    assert result.grid.scores[2] == [0, pytest.approx(0.5, abs=0.2), 1, pytest.approx(0.5, abs=0.2), 0, 0]
    assert result.selectivity[0].mean > 0.95 and result.shortcuts.accuracy == 1
    assert result.embeddings.hue_distance < 0.1 * result.embeddings.random_hue_distance
    assert hue.outcomes[6].confidence_wrong > 0.95 and hue.outcomes[6].calibration_error > 0.95
    assert result.verdict == "harm" and not result.stress_tests and {"camera", "stain"} <= result.variants.keys()
    assert result.flips and all(flip.before != flip.after for flip in result.flips)


def test_probes_find_a_planted_reliance_on_shape(shape_reader, by_shape):
    result = audit(shape_reader, by_shape, probes="hue,channel-swaps,rotations,shortcuts,embeddings,selectivity")
    assert result.sweeps["hue"].worst == result.variants["swap-bgr"].score == 1
    assert result.variants["rotation-90"].score == 0 and result.shortcuts.accuracy < 0.75
    assert result.embeddings.knn_accuracy == 1 and result.selectivity[0].mean < 0.25 and not result.flips


@pytest.mark.parametrize(
    ("probe", "channel", "swept"),
    [
        ("wb", 0, ["temperature", "tint"]),
        ("stain", 1, ["haematoxylin", "eosin"]),
        ("camera", 2, ["white-balance", "exposure", "low-light", "tone"]),
        ("value", 2, ["val"]),
    ],
)
def test_probes_find_a_planted_reliance_on_one_channel_level(probe, channel, swept):
    images = torch.tensor([0.8, 0.5, 0.7]).view(3, 1, 1).repeat(8, 1, 4, 4)
    images[:, channel] = torch.tensor([0.48, 0.52]).repeat(4).view(8, 1, 1)
    result = audit(
        lambda x: torch.stack([0.5 - x, x - 0.5], 1)[:, :, channel, 0, 0], (images, [0, 1] * 4), probes=probe
    )
    assert result.accuracy == 1 and all(result.sweeps[name].worst == 0.5 for name in swept)


def test_silhouettes_from_masks(colour_reader, shape_reader, by_colour, by_shape, tmp_path):
    for path in by_shape.glob("*/*.png"):
        Image.fromarray((np.asarray(Image.open(path)).max(2) > 120).astype(np.uint8)).save(tmp_path / path.name)
    assert audit(shape_reader, by_shape, probes="silhouettes", masks=tmp_path).variants["silhouettes"].score == 1
    for path in tmp_path.iterdir():  # the same masks, white throughout, on a transparent ground
        alpha = 255 * np.asarray(Image.open(path))
        Image.fromarray(np.dstack([np.full_like(alpha, 255)] * 3 + [alpha])).save(path)
    assert audit(shape_reader, by_shape, probes="silhouettes", masks=tmp_path).variants["silhouettes"].score == 1
    assert audit(colour_reader, by_colour, probes="silhouettes", masks=tmp_path).variants["silhouettes"].score < 0.5
    next(tmp_path.iterdir()).unlink()
    with pytest.raises(InputError, match="exactly one mask"):
        audit(shape_reader, by_shape, masks=tmp_path)
    with pytest.raises(InputError, match="needs --masks"):
        audit(shape_reader, by_shape, probes="silhouettes")


def test_silhouettes_from_a_segmentation_model(shape_reader, by_shape, tmp_path):
    sizes = {
        "depths": [1],
        "sr_ratios": [1],
        "hidden_sizes": [8],
        "patch_sizes": [1],
        "strides": [1],
        "mlp_ratios": [1],
    }
    config = transformers.SegformerConfig(num_encoder_blocks=1, num_attention_heads=[1], decoder_hidden_size=8, **sizes)
    model, processor = (
        transformers.SegformerForSemanticSegmentation(config),
        transformers.SegformerImageProcessor(size=16),
    )
    pictures = [Image.open(path) for path in sorted(by_shape.glob("*/*.png"))]
    inputs, masks = processor(pictures, return_tensors="pt"), torch.tensor(np.stack(pictures)).amax(3).gt(120).long()
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(30):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(**inputs).logits, masks).backward()
        optimizer.step()
    model.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    assert (
        audit(shape_reader, by_shape, probes="silhouettes", segmenter=str(tmp_path)).variants["silhouettes"].score > 0.9
    )


def test_shape_against_texture(shape_reader, by_shape):
    pictures = hueproof.load_data(by_shape).pick(None)[1]
    conflict = dataclasses.replace(pictures, textures=1 - pictures.labels)
    assert audit(shape_reader, conflict, probes="texture").shape.shape_bias == 1
    assert audit(lambda x: shape_reader(x).flip(1), conflict, probes="texture").shape.shape_bias == 0


def test_without_labels_the_score_is_agreement(colour_reader, by_colour):
    result = audit(colour_reader, by_colour / "red", probes="hue", steps=4)
    assert (result.accuracy, result.metric, result.unshifted.score, result.worst) == (None, "agreement", 1, 0)


def test_an_embedding_model_is_scored_by_its_neighbours(colour_reader, by_colour):
    colour_reader.classes = None
    labelled = audit(hueproof.load(colour_reader, task="embedding"), by_colour, probes="hue", steps=7)
    assert labelled.accuracy == 1 and labelled.worst == 0


def test_classes_match_by_name_in_any_order_or_by_a_map(colour_reader, by_colour, by_shape, tmp_path):
    def wider(images):
        return torch.cat([torch.zeros(len(images), 1), colour_reader(images).flip(1)], 1)

    named = hueproof.load(wider, classes=["black", "Blue, navy", "green", "scarlet, RED"])
    assert audit(named, by_colour, probes="grey").accuracy == 1
    assert audit(wider, by_colour, probes="grey").accuracy is None
    unmatched = audit(colour_reader, by_shape, probes="grey")
    assert unmatched.accuracy is None and "flat, upright" in unmatched.notes[0]
    (tmp_path / "map.csv").write_text("data,model\nred,3\ngreen,2\nblue,\n")
    (tmp_path / "map.json").write_text(json.dumps({"red": [0, 3], "green": 2, "blue": None}))
    for name in ("map.csv", "map.json"):
        result = audit(wider, by_colour, probes="grey", class_map=tmp_path / name, restrict=True)
        assert (result.accuracy, result.pictures) == (1, 32)
    for wrong in ({"red": 3}, {"red": 9}, {"pink": 0}, {"red": 1, "green": 1, "blue": 2}):
        with pytest.raises(InputError):
            audit(wider, by_colour, probes="grey", class_map=wrong)


def test_the_gap_set(shape_reader, by_shape):
    def always_flat(images):
        return torch.tensor([1.0, 0.0]).expand(len(images), 2)

    result = audit(always_flat, by_shape, probes="grey", beside=[always_flat], reference=shape_reader)
    assert [each.accuracy for each in (result, *result.beside)] == [0.5, 0.5, 1]
    assert len(result.gap.pictures) == 24 and {(x.label, x.answer) for x in result.gap.pictures} == {
        ("upright", "flat")
    }
    drawn = audit(always_flat, by_shape, probes="grey", reference=shape_reader, limit=10).gap
    gap = hueproof.load_data(by_shape).pick(None)[1].take(np.array(drawn.positions))
    assert [gap.name(at) for at in range(len(gap))] == [each.picture for each in drawn.pictures] != []


def test_a_model_that_writes_to_its_input_does_not_spoil_the_next_condition(shape_reader, by_shape):
    assert (
        audit(
            lambda x: shape_reader(x.mul_(-1).mul_(-1).add_(0)) + x.zero_()[:, :2, 0, 0], by_shape, probes="hue"
        ).worst
        == 1
    )


@pytest.mark.parametrize(
    "model", [lambda x: x.mean(), lambda x: x.mean((2, 3)) * torch.nan, lambda x: x @ torch.ones(5, 5)]
)
def test_a_faulty_model_gets_a_message(model, by_shape):
    with pytest.raises(InputError):
        audit(model, by_shape)


def test_a_new_action_works_in_layers_jitter_audits_and_hardening(red_shape_reader, red_by_shape, photos, monkeypatch):
    def dim_red(images, stops):
        gains = torch.stack([2.0 ** -torch.as_tensor(stops), *[torch.ones_like(torch.as_tensor(stops))] * 2], -1)
        return (images * gains[..., None, None]).clamp(0, 1)

    monkeypatch.setitem(ACTIONS, "dim", ColorAction("dim", "dimmed red", "stops", dim_red, (-2, 2), 5))
    assert hueproof.create_model("cnn4", 2, "dim3", width=4)(Jitter({"dim": 1})(photos)).shape == (4, 2)
    report = hueproof.harden(red_shape_reader, red_by_shape, against="dim").report
    assert report.before.sweeps["dim"].worst < 0.8 and report.after.sweeps["dim"].worst == 1


def test_accuracies_equal_a_plain_loop_with_timm(real_data):
    model, count = timm.create_model("resnet18.a1_in1k", pretrained=True).eval(), 40
    *framing, normalise = timm.data.create_transform(**timm.data.resolve_model_data_config(model)).transforms
    rows = pq.read_table(real_data / "imagenet_sample/test.parquet").slice(0, count).to_pylist()
    images = [Image.open(io.BytesIO(row["image"]["bytes"])).convert("RGB") for row in rows]
    for step in framing:
        images = [step(image) for image in images]
    with torch.no_grad():
        answers = [model(normalise(adjust_hue(torch.stack(images), turn))).argmax(1) for turn in (0.5, 0.0)]
    expected = [float(np.mean(np.equal(found.numpy(), [row["label"] for row in rows]))) for found in answers]
    pictures = hueproof.load_data(real_data / "imagenet_sample").pick(None)[1].take(slice(count))
    assert audit("timm:resnet18.a1_in1k", pictures, probes="hue", steps=3).sweeps["hue"].scores[:2] == expected


def test_imagenet_models_meet_the_sixteen_categories(real_data):
    result = audit("timm:resnet18.a1_in1k", real_data / "geirhos_cue_conflict", probes="texture", limit=64)
    assert result.shape.texture > 0.3 and result.shape.shape_bias < 0.5


def test_the_default_audit_judges_cameras_and_only_shows_hue_turns(by_colour):
    def most_colourful(images):
        return 20 * (images - images.mean(1, keepdim=True)).amax((2, 3)).flip(1)

    ranges = "low-light=-2,white-balance=4000..7500K"
    result = audit(most_colourful, by_colour, ranges=ranges)
    assert result.sweeps["hue"].worst == 0 and {"hue", "grey"} <= set(result.stress_tests)
    assert (result.verdict, result.worst, result.next_steps) == ("no harm", 1, [])
    assert "Nothing needs to be done" in result.findings[0] and "stress test" in " ".join(result.findings)
    for name, (low, high) in CAMERA.with_ranges(ranges).ranges.items():
        sweep = result.sweeps[name]
        assert sweep.range == (low, high) == pytest.approx((sweep.amounts[0], sweep.amounts[-1]))
    assert "camera" in result.variants and "eosin" not in result.sweeps


def test_stained_tissue_gets_the_ranges_of_stains():
    generator = torch.Generator().manual_seed(0)
    densities = torch.rand(60, 2, 24, 24, generator=generator) * torch.tensor([0.5, 1.0]).repeat(30).view(60, 1, 1, 1)
    stains = torch.tensor([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
    patches = torch.exp(-torch.einsum("bshw,sc->bchw", densities + 0.15, stains))
    middle = patches[:, 1].mean()

    def by_density(images):
        green = images[:, 1].mean((1, 2))
        return torch.stack([green - middle, middle - green], 1)

    result = audit(by_density, (patches, [0, 1] * 30))
    assert "stain" in result.variants and "low-light" not in result.sweeps
    assert result.verdict == "harm" and "--against stain" in result.next_steps[0]


def test_ranges_are_honoured_or_refused(colour_reader, by_colour):
    result = audit(colour_reader, by_colour, ranges="hue=-100..100,jpeg=0")
    assert result.sweeps["hue"].amounts == [-100, -50, 0, 50, 100] and "jpeg" not in result.sweeps
    assert result.worst_case.probe == "hue" and "--against hue" in result.next_steps[0]
    named = audit(colour_reader, by_colour, probes="exposure", ranges="exposure=-1..1", steps=3)
    assert named.sweeps["exposure"].amounts == [-1, 0, 1]
    with pytest.raises(InputError, match="none of the probes"):
        audit(colour_reader, by_colour, probes="hue", ranges="exposure=-1..1")


def test_the_model_and_the_random_generator_are_left_alone(shape_reader, by_shape):
    state = torch.get_rng_state()
    assert audit(shape_reader.train(), by_shape, limit=20).pictures == 20
    assert shape_reader.training and torch.equal(torch.get_rng_state(), state)


def test_each_group_has_its_own_scores(red_shape_reader, tmp_path, by_shape):
    rows = [f"{path},{path.parent.name},{path.name.split('-')[0]}" for path in sorted(by_shape.glob("*/*.png"))]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label,ink", *rows]))
    result = audit(red_shape_reader, tmp_path / "labels.csv", by="ink", probes="channel-swaps")
    for group in result.groups:
        own = [row for row in rows if row.endswith(group.name)]
        (tmp_path / "own.csv").write_text("\n".join(["path,label,ink", *own]))
        alone = audit(red_shape_reader, tmp_path / "own.csv", probes="channel-swaps")
        assert (group.pictures, group.score) == (16, alone.score)
        assert group.worst.score == alone.variants[result.worst_case.key].score
    assert len(result.groups) == 3 and result.groups[-1].score == 1
    few = audit(red_shape_reader, tmp_path / "labels.csv", by="ink", probes="grey", limit=2)
    assert any("No picture was drawn from the groups" in note for note in few.notes)
    with pytest.raises(InputError, match="ink"):
        audit(red_shape_reader, tmp_path / "labels.csv", by="inks")
