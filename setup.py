"""Installs each top-level folder as a subpackage of `histovote`."""

from pathlib import Path

from setuptools import setup

FOLDERS = [
    "ensemble",
    "ingest",
    "transform",
    "trainer",
    "serving",
    "report",
    "components",
    "pipeline",
]
PACKAGES = {"histovote": "core", **{f"histovote.{folder}": folder for folder in FOLDERS}}

setup(
    name="histovote",
    version="0.1.0",
    description="Ensembles for breast histology, checked on unseen patients, as a TFX pipeline",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10,<3.11",
    packages=list(PACKAGES),
    package_dir=PACKAGES,
    package_data={"": ["py.typed", "templates/*"]},
    install_requires=[
        "tfx[kfp]==1.16.0",
        # Later Beam releases drop dill, which this TFX needs.
        "apache-beam==2.59.0",
        # TFX imports pkg_resources.
        "setuptools<80",
        "beautifulsoup4>=4.13",
        "fastapi",
        "filelock",
        "google-crc32c",
        "h5py",
        "huggingface-hub",
        "imbalanced-learn",
        "jinja2",
        "keras>=3.12",
        "liac-arff",
        "matplotlib",
        "openpyxl",
        "pillow>=10.1",
        "pydantic>=2",
        "pooch",
        "python-multipart",
        "pyyaml",
        "requests",
        "rich",
        "safetensors",
        "scikit-learn",
        "scipy",
        "uvicorn",
    ],
    extras_require={
        "dev": [
            "hypothesis",
            "mypy",
            "opencv-python-headless<4.12",
            "playwright",
            "psutil",
            "pytest",
            "pytest-xdist",
            "ruff",
            "types-PyYAML",
            "types-requests",
        ]
    },
    entry_points={"console_scripts": ["histovote=histovote.pipeline.cli:main"]},
)
