"""What each recipe changes in the published settings."""

from typing import Any

RECIPE_BACKBONES = {
    "paper": ("VGG16", "VGG19", "RES50", "MOBN", "XCEP", "INV3", "INRESV2"),
    "default": ("RES50", "MOBN", "INV3", "DINO"),
}
RECIPES: dict[str, dict[str, Any]] = {
    "paper": {},
    "default": {
        "features": "middle",
        "pooled": True,
        "balance": "weights",
        "epochs": 60,
        "head": {
            "hidden_units": 0,
            "dropout": 0,
            "l2": 0.01,
            "learning_rate": 1e-3,
            "decay": 0.93,
            "standardise": True,
        },
        "combiners": ["soft"],
        "calibrate": True,
    },
}
