"""Each family of networks against `transformers`, on tiny models with random weights."""

import json

import numpy as np
import pytest
from PIL import Image

from crdask.data.sample_set import SampleSet
from crdask.data.schema import Schema
from crdask.errors import InputError
from crdask.views.registry import parse_views, restored_view
from crdask.views.weights import weights_digest

pytestmark = pytest.mark.slow

IMAGES = np.random.RandomState(0).randint(256, size=(3, 32, 32, 3)).astype(np.uint8)
IMAGES[:, 0, 0], IMAGES[:, 0, 1] = 0, 255
SQUARE = {"height": 32, "width": 32}
LAYERS = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
LAYERS |= {"intermediate_size": 8}
VIT = LAYERS | {"image_size": 32, "patch_size": 8}
TOWERS = {"vision_config": VIT, "text_config": LAYERS | {"vocab_size": 9}}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
BLOCK = {"kernel_sizes": [3], "in_channels": [32], "out_channels": [16], "strides": [1]}
BLOCK |= {"num_block_repeats": [1], "expand_ratios": [1], "hidden_dim": 1280}
BLOCK |= {"width_coefficient": 1.0, "depth_coefficient": 1.0}
SWIN = {"image_size": 32, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2}
MOBILE = {"hidden_sizes": [8, 8, 8], "neck_hidden_sizes": [8] * 6 + [16], "patch_size": 1}
CROPPED = {"size": {"shortest_edge": 32}, "crop_size": SQUARE}
SIZED = {"size": SQUARE}
EDGE = {"size": {"shortest_edge": 32}, "crop_pct": 1.0}
OFFSET = SIZED | {"rescale_offset": True, "rescale_factor": 1 / 127.5, "include_top": False}
REGISTERS = VIT | {"num_register_tokens": 4}


def tokens_after(n_leading):
    def pooled(output):
        states = output.last_hidden_state.numpy()
        return np.hstack([states[:, 0], states[:, n_leading:].mean(axis=1)])

    return pooled


def pooler(output):
    return output.pooler_output.flatten(1).numpy()


def mean_token(output):
    return output.last_hidden_state.numpy().mean(axis=1)


# The model, its configuration, its processor, that one's settings, the pooling, and the revision.
FAMILIES = {
    "ViT": ("ViTForImageClassification", VIT, "ViT", SIZED, tokens_after(1), 1),
    "ViT on bytes": ("ViTModel", VIT, "ViT", SIZED | {"do_rescale": False}, tokens_after(1), 2),
    "DeiT": ("DeiTModel", VIT, "DeiT", SIZED | {"crop_size": SQUARE}, tokens_after(2), 2),
    "BEiT": ("BeitForImageClassification", VIT, "Beit", SIZED, pooler, 2),
    "I-JEPA": ("IJepaModel", VIT, "ViT", SIZED, mean_token, 2),
    "DINOv2": ("Dinov2Model", VIT, "Bit", CROPPED, tokens_after(1), 1),
    "registers": ("Dinov2WithRegistersModel", REGISTERS, "Bit", CROPPED, tokens_after(5), 2),
    "Swin": ("SwinForImageClassification", SWIN, "ViT", SIZED, pooler, 2),
    "SigLIP": ("SiglipModel", TOWERS, "Siglip", SIZED, pooler, 2),
    "CLIP": ("CLIPModel", TOWERS, "CLIP", CROPPED, pooler, 2),
    "CLIP's classifier": ("CLIPForImageClassification", TOWERS, "CLIP", CROPPED, pooler, 2),
    "ResNet": ("ResNetForImageClassification", STAGES, "ConvNext", EDGE, pooler, 1),
    "ConvNeXt": ("ConvNextModel", STAGES | {"num_stages": 2}, "ConvNext", EDGE, pooler, 2),
    "EfficientNet": ("EfficientNetModel", BLOCK, "EfficientNet", SIZED, pooler, 2),
    "EfficientNet, offset": ("EfficientNetModel", BLOCK, "EfficientNet", OFFSET, pooler, 2),
    "MobileViT": ("MobileViTModel", MOBILE, "MobileViT", CROPPED, pooler, 2),
}


@pytest.fixture(scope="module")
def torch():
    pytest.importorskip("transformers")
    return pytest.importorskip("torch")


def saved_model(folder, name, options):
    """Return the vision model. Its weights are large enough for the input to show in its output."""
    import torch
    import transformers

    torch.manual_seed(0)
    kind = getattr(transformers, name)
    model = kind(kind.config_class(**options)).eval()
    for label, weights in model.named_parameters():
        if weights.ndim > 1:
            weights.data.normal_(0, 1.4 / weights[0].numel() ** 0.5)
        else:
            weights.data.normal_(0 if label.endswith("bias") else 1, 0.1)
    model.save_pretrained(folder)
    model = model.base_model if "For" in name else model
    return getattr(model, "vision_model", model)


def saved_family(folder, family):
    import transformers

    name, options, processor_name, settings, *_ = FAMILIES[family]
    processor = getattr(transformers, f"{processor_name}ImageProcessorPil")(**settings)
    processor.save_pretrained(folder)
    return saved_model(folder, name, options), processor


def output_of(model, pixels):
    import torch

    with torch.inference_mode():
        return model(pixel_values=torch.as_tensor(np.array(pixels), dtype=torch.float32))


def expected_features(model, processor, pooling, images=IMAGES):
    return pooling(output_of(model, processor(list(map(Image.fromarray, images))).pixel_values))


def view_of(folder):
    return parse_views(f"encoder:model={folder}")[0].view


def encoded(view, images=IMAGES):
    schema = Schema(images[0].size, image_shape=images.shape[1:])
    return view.fit(images[:0], schema, None)(SampleSet.bare(images.reshape(len(images), -1)))


def assert_same(found, expected):
    """To within a small share of what tells the images apart."""
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-3 * expected.std(axis=0).max())


@pytest.mark.parametrize("family", FAMILIES)
def test_features_are_those_of_the_models_own_processor_and_pooling(torch, tmp_path, family):
    *_, pooling, revision = FAMILIES[family]
    expected = expected_features(*saved_family(tmp_path, family), pooling)
    view = view_of(tmp_path)
    assert_same(encoded(view), expected)
    assert view.identity()["revision"] == revision
    assert restored_view("encoder", json.loads(json.dumps(view.identity())), []).view == view


@pytest.mark.parametrize("family", ["CLIP", "EfficientNet", "MobileViT"])
def test_settings_that_the_file_leaves_out_are_the_processor_classs_own(torch, tmp_path, family):
    model, processor = saved_family(tmp_path, family)
    _, _, name, settings, *_ = FAMILIES[family]
    brief = settings | {"feature_extractor_type": f"{name}FeatureExtractor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(brief))
    assert_same(encoded(view_of(tmp_path)), expected_features(model, processor, pooler))


@pytest.mark.parametrize(
    ("name", "options", "pooling"),
    [
        ("DINOv3ViTModel", REGISTERS, tokens_after(5)),
        ("DINOv3ConvNextModel", STAGES, pooler),
    ],
)
def test_dinov3_is_normalised_for_imagenet_without_torchvision(
    torch, tmp_path, name, options, pooling
):
    model = saved_model(tmp_path, name, options)
    settings = {"image_processor_type": "DINOv3ViTImageProcessorFast", "size": SQUARE}
    settings |= {"crop_size": None, "do_center_crop": None, "default_to_square": True}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    pixels = np.moveaxis((IMAGES / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225], 3, 1)
    assert_same(encoded(view_of(tmp_path)), pooling(output_of(model, pixels)))


@pytest.mark.parametrize("family", ["DINOv2", "registers", "CLIP"])
def test_settings_that_name_no_processor_class_are_taken_at_their_word(torch, tmp_path, family):
    name, options, _, _, pooling, _ = FAMILIES[family]
    model = saved_model(tmp_path, name, options)
    settings = SIZED | {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4]}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings))
    pixels = np.moveaxis((IMAGES / 255 - settings["image_mean"]) / settings["image_std"], 3, 1)
    assert_same(encoded(view_of(tmp_path)), pooling(output_of(model, pixels)))


def test_settings_inside_a_processor_config_are_read_and_are_part_of_the_identity(torch, tmp_path):
    model, processor = saved_family(tmp_path, "CLIP")
    alone, nested = tmp_path / "preprocessor_config.json", tmp_path / "processor_config.json"
    settings = json.loads(alone.read_text())
    alone.unlink()
    nested.write_text(json.dumps({"image_processor": settings}))
    view = view_of(tmp_path)
    assert_same(encoded(view), expected_features(model, processor, pooler))

    nested.write_text(json.dumps({"image_processor": settings | {"image_std": [1, 1, 1]}}))
    assert view_of(tmp_path).identity() != view.identity()
    other = view.identity()
    other["options"]["processor"] = "0" * 64
    with pytest.raises(InputError, match="has other processor settings"):
        restored_view("encoder", other, [])


def test_a_network_of_tall_grey_images_is_given_such_images(torch, tmp_path):
    import transformers

    model = saved_model(tmp_path, "ViTModel", VIT | {"image_size": (32, 16), "num_channels": 1})
    size = {"height": 32, "width": 16}
    processor = transformers.ViTImageProcessorPil(size=size, image_mean=[0.4], image_std=[0.3])
    processor.save_pretrained(tmp_path)
    colour = IMAGES[:, :, :16]
    grey = colour @ [0.299, 0.587, 0.114] / 255
    expected = tokens_after(1)(output_of(model, (grey[:, None] - 0.4) / 0.3))
    assert_same(encoded(view_of(tmp_path), colour), expected)


@pytest.mark.parametrize("family", ["Swin", "registers", "EfficientNet"])
def test_a_view_stored_in_revision_1_encodes_as_it_was_trained(torch, tmp_path, family):
    model, processor = saved_family(tmp_path, family)
    options = {"model": str(tmp_path), "side": 32, "weights": weights_digest(tmp_path)}
    identity = {"name": "encoder", "revision": 1, "options": options}
    unread = processor.to_dict() | {"do_rescale": False}
    (tmp_path / "processor_config.json").write_text(json.dumps({"image_processor": unread}))
    view = restored_view("encoder", identity, []).view
    pixels = np.moveaxis((IMAGES / 255 - processor.image_mean) / processor.image_std, 3, 1)
    pooling = pooler if family == "EfficientNet" else tokens_after(1)
    assert_same(encoded(view), pooling(output_of(model, pixels)))
    assert view.identity() == identity != view_of(tmp_path).identity()
