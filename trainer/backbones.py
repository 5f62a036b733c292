"""The table of backbones. Importing it does not start TensorFlow."""

from dataclasses import dataclass

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Backbone:
    name: str
    architecture: str
    """The constructor's name in `keras.applications`, or DINOv2."""
    size: int
    source: str
    """A Hugging Face repository, or the path of a Keras `.h5` download."""
    kernel_values: int
    """How many numbers its convolution kernels hold: tells its weights from another network's."""
    cost: float
    """Billions of multiply-adds per image."""
    middle: tuple[str, ...]
    """The steps to tap for texture, before the network turns to ImageNet's objects."""
    frozen_until: str
    """The step after which it is fine-tuned."""
    mean: Colour = (0.485, 0.456, 0.406)
    std: Colour = (0.229, 0.224, 0.225)
    float32_layers: int = 0
    """How many of its first convolutions lose too much in bfloat16."""
    md5: str | None = None
    """The checksum that Keras publishes for its download."""

    @property
    def in_keras_format(self) -> bool:
        return self.source.endswith(".h5")


_HALF = (0.5, 0.5, 0.5)

BACKBONES = {
    backbone.name: backbone
    for backbone in [
        Backbone(
            "VGG16", "VGG16", 224, "timm/vgg16.tv_in1k", 14_710_464, 15.3,
            ("block3_pool", "block4_conv1_relu"), "block5_conv2_relu",
        ),
        Backbone(
            "VGG19", "VGG19", 224, "timm/vgg19.tv_in1k", 20_018_880, 19.5,
            ("block3_pool", "block4_conv1_relu"), "block5_conv3_relu",
        ),
        Backbone(
            "RES50", "ResNet50", 224, "timm/resnet50.a1_in1k", 23_454_912, 4.1,
            ("conv2_block3_out_relu", "conv3_block4_out_relu"), "conv5_block2_out_relu",
            float32_layers=5,
        ),
        Backbone(
            "MOBN", "MobileNetV2", 224, "timm/mobilenetv2_100.ra_in1k", 2_189_760, 0.3,
            ("block_6_expand_relu", "block_13_expand_relu", "block_16_expand_relu"), "block_14_add",
            float32_layers=52,
        ),
        Backbone(
            "XCEP", "Xception", 224,
            "xception/xception_weights_tf_dim_ordering_tf_kernels_notop.h5", 20_752_424, 4.6,
            ("block4_sepconv1_act_relu", "block8_sepconv1_act_relu"), "block14_sepconv1_act_relu",
            _HALF, _HALF, md5="b0042744bf5b25fce3cb969f33bebb97",
        ),
        Backbone(
            "INV3", "InceptionV3", 299, "timm/inception_v3.tv_in1k", 21_751_136, 5.7,
            ("mixed0", "mixed2", "mixed4"), "mixed9", _HALF, _HALF,
        ),
        Backbone(
            "INRESV2", "InceptionResNetV2", 299, "timm/inception_resnet_v2.tf_in1k", 54_200_160,
            13.2, ("block35_10_ac_relu", "block17_5_ac_relu"), "block8_9_ac_relu", _HALF, _HALF,
        ),
        Backbone(
            "DINO", "DINOv2", 224, "facebook/dinov2-small", 225_792, 6.1,
            ("patches3", "patches6"), "block11",
        ),
    ]
}  # fmt: skip
