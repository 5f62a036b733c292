"""Installs each top-level folder as a subpackage of `histovote`."""

from pathlib import Path

from setuptools import Distribution, setup

FOLDERS = [
    "ensemble",
    "ingest",
    "transform",
    "trainer",
    "serving",
    "report",
    "components",
    "pipeline",
    "kubeflow",
]
PACKAGES = {"histovote": "core", **{f"histovote.{folder}": folder for folder in FOLDERS}}


class WithEditableData(Distribution):
    """setuptools asks by this name whether an editable install has data files."""

    has_data = Distribution.has_data_files


setup(
    distclass=WithEditableData,
    name="histovote",
    version="0.1.0",
    description="Ensembles for breast histology, checked on unseen patients, as a TFX pipeline",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="Apache-2.0",
    python_requires=">=3.10,<3.12",
    packages=list(PACKAGES),
    package_dir=PACKAGES,
    package_data={"": ["py.typed", "templates/*"]},
    # A wheel unpacks its purelib folder into site-packages, where Python reads .pth files.
    data_files=[("../purelib", ["kubeflow/histovote.pth"])],
    install_requires=[
        'tfx[kfp]==1.16.0; python_version == "3.10"',
        'tfx[kfp]==1.21.*; python_version == "3.11"',
        # Later Beam releases drop dill, which TFX 1.16 needs.
        'apache-beam==2.59.0; python_version == "3.10"',
        # The tfx command runs it.
        "pip",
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
        "pymoo",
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
            "tensorboard",
            "types-PyYAML",
            "types-requests",
        ]
    },
    entry_points={"console_scripts": ["histovote=histovote.pipeline.cli:main"]},
)
