import json

import numpy as np
import pytest
import tokenizers
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

import hueproof
from hueproof import InputError
from hueproof.data import to_float
from hueproof.models.running import running

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION = TINY | {"image_size": 32, "patch_size": 8}
NAMES = {"id2label": {0: "a", 1: "b", 2: "c"}}
SQUARE = {"size": {"height": 32, "width": 32}}
SEGFORMER = {
    "num_encoder_blocks": 1,
    "depths": [1],
    "sr_ratios": [2],
    "hidden_sizes": [8],
    "patch_sizes": [7],
    "strides": [4],
    "num_attention_heads": [1],
    "mlp_ratios": [1],
    "decoder_hidden_size": 8,
}
BACKBONE = {"embedding_size": 4, "hidden_sizes": [4, 4, 8, 8], "depths": [1] * 4, "layer_type": "basic"}
DECODER = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}


@pytest.fixture
def publish(tmp_path):
    def write(*parts):
        for part in parts:
            part.save_pretrained(tmp_path / "hub")
        parts[0].eval()
        return f"hf:{tmp_path / 'hub'}"

    return write


def run(model, picture):
    """The outputs for a picture from a file."""
    is_framed = model.framing is not None and model.task not in ("segmentation", "detection")
    return model.checked(to_float(np.array(model.framing.picture(picture) if is_framed else picture))[None])


def assert_near(found, expected, share=0.02):
    assert found.shape == expected.shape
    assert (found - expected).norm() < share * expected.norm()


def assert_stored_whole(model, tmp_path, picture):
    reopened = hueproof.load(hueproof.save(model, tmp_path / "run"))
    assert (reopened.task, reopened.classes) == (model.task, model.classes)
    torch.testing.assert_close(run(reopened, picture), run(model, picture))


@pytest.mark.parametrize(
    "make",
    [
        lambda: hf.ViTImageProcessor(**SQUARE),
        lambda: hf.MobileViTImageProcessor(size={"shortest_edge": 37}, crop_size=32),
        lambda: hf.EfficientNetImageProcessor(**SQUARE),
        lambda: hf.DonutImageProcessor(**SQUARE),
    ],
)
def test_a_classifier_equals_its_own_pipeline(make, publish, blotchy, tmp_path):
    theirs = hf.ViTForImageClassification(hf.ViTConfig(**VISION, **NAMES))
    processor = make()
    model = hueproof.load(publish(theirs, processor))
    picture = blotchy(50, 71)
    assert model.classes == ("a", "b", "c")
    assert_near(run(model, picture), theirs(**processor(picture, return_tensors="pt")).logits)
    assert_stored_whole(model, tmp_path, picture)


def test_placeholder_names_count_as_none_and_several_labels_are_known(publish):
    config = hf.ViTConfig(**VISION, num_labels=3, problem_type="multi_label_classification")
    spec = publish(hf.ViTForImageClassification(config), hf.ViTImageProcessor(**SQUARE))
    assert (hueproof.load(spec).classes, hueproof.load(spec).task) == (None, "multilabel")
    assert hueproof.load(spec, classes=["x", "y", "z"]).classes == ("x", "y", "z")


def test_weights_that_do_not_load_are_an_error(publish, tmp_path):
    config = hf.ViTConfig(**VISION | {"num_hidden_layers": 2})
    spec = publish(hf.ViTForImageClassification(config), hf.ViTImageProcessor(**SQUARE))
    file = tmp_path / "hub" / "config.json"
    whole = file.read_text()
    file.write_text(json.dumps(json.loads(whole) | {"num_hidden_layers": 1}))
    with pytest.raises(InputError, match="more layers"):
        hueproof.load(spec)
    file.write_text(whole)
    weights = load_file(tmp_path / "hub" / "model.safetensors")
    save_file(
        {key: value.clone() for key, value in weights.items() if "classifier" not in key},
        tmp_path / "hub" / "model.safetensors",
    )
    with pytest.raises(InputError, match="left random: classifier"):
        hueproof.load(spec)


def test_a_kernel_that_a_configuration_names_is_not_fetched(publish, tmp_path):
    spec = publish(hf.ViTForImageClassification(hf.ViTConfig(**VISION)), hf.ViTImageProcessor(**SQUARE))
    file = tmp_path / "hub" / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"attn_implementation": "no_such_kernel"}))
    assert hueproof.load(spec).network.model.config._attn_implementation in ("sdpa", "eager")


def test_a_bare_module_gets_its_normalisation(photos):
    module = hf.ViTForImageClassification(hf.ViTConfig(**VISION)).eval()
    images = photos[..., :32, :32]
    torch.testing.assert_close(hueproof.load(module)(images), module(2 * images - 1).logits)
    assert hueproof.load(module, task="embedding").checked(images).shape == (4, 16)


def test_a_head_that_cannot_be_read_does_not_pass_for_an_embedder(publish, tmp_path):
    spec = publish(hf.ViTModel(hf.ViTConfig(**VISION)), hf.ViTImageProcessor(**SQUARE))
    file = tmp_path / "hub" / "config.json"
    file.write_text(file.read_text().replace("ViTModel", "DPTForDepthEstimation"))
    with pytest.raises(InputError, match="--task embedding"):
        hueproof.load(spec)
    assert hueproof.load(spec, task="embedding").task == "embedding"


@pytest.mark.parametrize(
    ("make", "embed"),
    [
        (
            lambda: hf.ViTModel(hf.ViTConfig(**VISION), add_pooling_layer=False),
            lambda model, pixels: model(pixels).last_hidden_state[:, 0],
        ),
        (
            lambda: hf.ViTMAEModel(hf.ViTMAEConfig(**VISION)),
            lambda model, pixels: (setattr(model.config, "mask_ratio", 0.0), model(pixels).last_hidden_state[:, 0])[1],
        ),
        (
            lambda: hf.SegformerModel(hf.SegformerConfig(**SEGFORMER)),
            lambda model, pixels: model(pixels).last_hidden_state.mean((2, 3)),
        ),
        (
            lambda: hf.CLIPVisionModelWithProjection(hf.CLIPVisionConfig(**VISION)),
            lambda model, pixels: model(pixels).image_embeds,
        ),
    ],
)
def test_embeddings(make, embed, publish, blotchy, tmp_path):
    theirs = make()
    processor = hf.ViTImageProcessor(**SQUARE)
    model = hueproof.load(publish(theirs, processor))
    picture = blotchy(50, 71)
    assert model.task == "embedding"
    assert_near(run(model, picture), embed(theirs, processor(picture, return_tensors="pt").pixel_values))
    assert_stored_whole(model, tmp_path, picture)


def towers(family):
    text = TINY | {"vocab_size": 16, "max_position_embeddings": 64, "bos_token_id": 0, "eos_token_id": 1}
    return getattr(hf, f"{family}Config")(text_config=text | {"pad_token_id": 1}, vision_config=VISION, **NAMES)


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_classifiers_on_towers(family, publish, blotchy):
    theirs = getattr(hf, f"{family}ForImageClassification")(towers(family))
    processor = hf.ViTImageProcessor(**SQUARE)
    model = hueproof.load(publish(theirs, processor))
    picture = blotchy(50, 71)
    assert_near(run(model, picture), theirs(**processor(picture, return_tensors="pt")).logits)
    assert model.embed(torch.rand(2, 3, 32, 32)).shape == (2, 16)


def word_tokenizer():
    words = ["<unk>", "<end>", "This", "is", "a", "photo", "of", ".", "flat", "upright", "bar"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 1)])
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<end>", model_input_names=["input_ids", "attention_mask"]
    )


@pytest.mark.parametrize(("family", "activate"), [("CLIP", lambda x: x.softmax(0)), ("Siglip", torch.sigmoid)])
def test_zero_shot_equals_the_pipeline(family, activate, publish, blotchy, by_shape, tmp_path):
    theirs = getattr(hf, f"{family}Model")(towers(family))
    theirs.logit_scale.data.fill_(2.0)
    parts = {"image_processor": hf.ViTImageProcessor(**SQUARE), "tokenizer": word_tokenizer()}
    spec = publish(theirs, *parts.values())
    pipeline = hf.pipeline("zero-shot-image-classification", theirs, **parts, device="cpu")
    picture = blotchy(50, 71)
    _, pictures = hueproof.load_data(by_shape).pick(None)
    for model, template in [
        (hueproof.load(spec).named_after(pictures), "This is a photo of {}."),
        (hueproof.load(spec, prompts={"flat": "a flat bar", "upright": ["a upright bar"]}), "a {} bar"),
        (hueproof.load(spec, classes=["flat", "upright"], prompts="{} bar"), "{} bar"),
    ]:
        answers = pipeline(picture, candidate_labels=["flat", "upright"], hypothesis_template=template)
        expected = {answer["label"]: answer["score"] for answer in answers}
        assert dict(zip(model.classes, activate(run(model, picture)[0]).tolist(), strict=True)) == pytest.approx(
            expected, abs=3e-3
        )
    assert not any("text_model" in key for key in model.state_dict())
    assert_stored_whole(model, tmp_path, picture)
    assert hueproof.load(spec, task="embedding").named_after(pictures).task == "embedding"
    with pytest.raises(InputError, match="name goes"):
        hueproof.load(spec, classes=["flat", "upright"], prompts="a bar")


def test_a_segmenter_by_name_and_as_a_module(publish, blotchy, tmp_path):
    theirs = hf.SegformerForSemanticSegmentation(hf.SegformerConfig(**SEGFORMER, **NAMES))
    processor = hf.SegformerImageProcessor(**SQUARE)
    model = hueproof.load(publish(theirs, processor))
    picture = blotchy(50, 71)
    expected = theirs(**processor(picture, return_tensors="pt")).logits
    assert model.task == "segmentation"
    assert_near(run(model, picture), expected)
    assert_near(run(hueproof.load(type(theirs).from_pretrained(tmp_path / "hub")), picture), expected)
    assert_near(run(hueproof.load(theirs, size=32), picture), expected)  # with the default processor's normalisation
    assert_stored_whole(model, tmp_path, picture)


def test_a_segmenter_whose_processor_crops_sees_the_whole_picture(publish):
    theirs = hf.SegformerForSemanticSegmentation(hf.SegformerConfig(**SEGFORMER, **NAMES))
    model = hueproof.load(publish(theirs, hf.MobileViTImageProcessor(size={"shortest_edge": 37}, crop_size=32)))
    assert model.framing.keeps_everything
    assert "squashed" in model.assumptions[0]


def test_masks_with_a_class_each(publish, blotchy):
    backbone = hf.ResNetConfig(**BACKBONE, out_indices=[1, 2, 3, 4])
    sizes = {"fpn_feature_size": 32, "mask_feature_size": 32, "init_std": 0.3}
    config = hf.MaskFormerConfig(
        backbone_config=backbone, decoder_config=DECODER | {"model_type": "detr", "num_queries": 5}, **sizes, **NAMES
    )
    theirs = hf.MaskFormerForInstanceSegmentation(config)
    processor = hf.MaskFormerImageProcessor(size={"shortest_edge": 64, "longest_edge": 128})
    model = hueproof.load(publish(theirs, processor))
    picture = blotchy(50, 71)
    (expected,) = processor.post_process_semantic_segmentation(theirs(**processor(picture, return_tensors="pt")))
    assert (run(model, picture)[0].argmax(0) == expected).float().mean() > 0.97


@pytest.mark.parametrize(
    ("family", "size"),
    [
        ("Detr", {"shortest_edge": 64, "longest_edge": 128}),
        ("ConditionalDetr", {"height": 64, "width": 96}),
        ("Detr", {"max_height": 64, "max_width": 80}),
    ],
)
def test_a_detector_equals_its_own_processor(family, size, publish, blotchy, tmp_path):
    backbone = hf.ResNetConfig(**BACKBONE, out_indices=[4])
    config = getattr(hf, f"{family}Config")(backbone_config=backbone, num_queries=5, **DECODER, **NAMES)
    theirs = getattr(hf, f"{family}ForObjectDetection")(config)
    processor = getattr(hf, f"{family}ImageProcessor")(size=size)
    model = hueproof.load(publish(theirs, processor))
    picture = blotchy(50, 71)
    outputs = theirs(**processor(picture, return_tensors="pt"))
    (expected,) = processor.post_process_object_detection(outputs, threshold=0, target_sizes=[(50, 71)])
    (found,) = run(model, picture)
    assert model.task == "detection"
    assert torch.equal(found["labels"], expected["labels"])
    assert_near(found["boxes"], expected["boxes"])
    assert_near(found["scores"], expected["scores"])
    with running(model):  # as in an audit
        torch.testing.assert_close(run(model, picture)[0], expected, atol=1e-5, rtol=1e-5)
    assert_stored_whole(model, tmp_path, picture)
