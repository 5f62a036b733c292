"""Hashes that tell whether earlier work can be reused."""

import hashlib
import json
from importlib import import_module
from pathlib import Path


def fingerprint(*parts: object) -> str:
    """A short hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def source_fingerprint(*folders: str) -> str:
    """A hash of histovote's own code in these folders: TFX does not notice when code changes."""
    roots = [Path(import_module(f"histovote.{folder}").__path__[0]) for folder in folders]
    files = [file for root in roots for file in sorted(root.rglob("*.*")) if file.suffix != ".pyc"]
    return fingerprint([hashlib.sha256(file.read_bytes()).hexdigest() for file in files])
