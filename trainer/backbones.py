"""The table of backbones. Importing it does not start TensorFlow."""

from dataclasses import dataclass

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class Backbone:
    name: str
    architecture: str
    """The constructor's name in `keras.applications`."""
    size: int
    source: str
    """A Hugging Face repository in timm's format, or the path of a Keras `.h5` download."""
    kernel_values: int
    """How many numbers its convolution kernels hold: tells its weights from another network's."""
    cost: float
    """Billions of multiply-adds per image."""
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
        Backbone("VGG16", "VGG16", 224, "timm/vgg16.tv_in1k", 14_710_464, 15.3),
        Backbone("VGG19", "VGG19", 224, "timm/vgg19.tv_in1k", 20_018_880, 19.5),
        Backbone(
            "RES50", "ResNet50", 224, "timm/resnet50.a1_in1k", 23_454_912, 4.1, float32_layers=5
        ),
        Backbone(
            "MOBN",
            "MobileNetV2",
            224,
            "timm/mobilenetv2_100.ra_in1k",
            2_189_760,
            0.3,
            float32_layers=52,
        ),
        Backbone(
            "XCEP",
            "Xception",
            224,
            "xception/xception_weights_tf_dim_ordering_tf_kernels_notop.h5",
            20_752_424,
            4.6,
            _HALF,
            _HALF,
            md5="b0042744bf5b25fce3cb969f33bebb97",
        ),
        Backbone(
            "INV3", "InceptionV3", 299, "timm/inception_v3.tv_in1k", 21_751_136, 5.7, _HALF, _HALF
        ),
        Backbone(
            "INRESV2",
            "InceptionResNetV2",
            299,
            "timm/inception_resnet_v2.tf_in1k",
            54_200_160,
            13.2,
            _HALF,
            _HALF,
        ),
    ]
}
