"""Draw images that look roughly like H&E slides, for the demo and for tests."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from histovote.ingest.sheets import csv_text

_EOSIN, _HAEMATOXYLIN, _LUMEN = (226, 160, 196), (88, 52, 138), (245, 238, 244)


def draw_data_set(
    folder: Path,
    patients_per_class: int = 10,
    images_per_magnification: int = 4,
    magnifications: tuple[str, ...] = ("40X", "100X"),
    size: tuple[int, int] = (350, 230),
) -> None:
    """Write class folders and a manifest. Each patient has a stain of their own."""
    random = np.random.default_rng(0)
    rows = [("path", "label", "patient", "magnification")]
    for label in ("benign", "malignant"):
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number in range(1, patients_per_class + 1):
            patient = f"synthetic-{label[0]}{number:02}"
            stain, atypia = (
                random.normal(0, 11, 3),
                random.uniform(0, 0.4) + 0.6 * (label == "malignant"),
            )
            for magnification in magnifications:
                zoom = (int(magnification[:-1]) / 40) ** 0.6
                for index in range(1, images_per_magnification + 1):
                    path = f"{label}/{patient}-{magnification}-{index}.png"
                    _draw(size, zoom, atypia, stain, random).save(folder / path, compress_level=1)
                    rows.append((path, label, patient, magnification))
    (folder / "manifest.csv").write_text(csv_text(rows), encoding="utf-8")


def _draw(
    size: tuple[int, int],
    zoom: float,
    atypia: float,
    stain: np.ndarray,
    random: np.random.Generator,
) -> Image.Image:
    """With atypia, rings of small nuclei give way to crowds of large, uneven ones."""
    picture = Image.new("RGB", size, _EOSIN)
    pen = ImageDraw.Draw(picture)

    def blob(centre: np.ndarray, radius: float, colour: tuple[int, int, int]) -> None:
        radii = radius * random.uniform(1 - 0.4 * atypia, 1 + 0.4 * atypia, 2)
        shade = np.add(colour, random.normal(0, 4 + 12 * atypia)).clip(0, 255).astype(int)
        pen.ellipse([*(centre - radii), *(centre + radii)], fill=tuple(shade))

    area = size[0] * size[1] / zoom**2
    for _ in range(random.poisson(area / 5_000 * (1 - atypia)) + 1):
        centre, radius = random.uniform(0, size), random.uniform(10, 22) * zoom
        blob(centre, radius, _LUMEN)
        for angle in np.linspace(0, 2 * np.pi, int(radius / zoom * 1.1), endpoint=False):
            blob(
                centre + radius * np.array([np.cos(angle), np.sin(angle)]),
                2.2 * zoom,
                _HAEMATOXYLIN,
            )
    for _ in range(random.poisson(area / 1_500 * (1 + 7 * atypia))):
        blob(random.uniform(0, size), (2 + 2.5 * atypia * random.uniform()) * zoom, _HAEMATOXYLIN)
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(0.7))) + stain
    pixels = pixels + random.normal(0, 5, (size[1], size[0], 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
