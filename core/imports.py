"""Shorten the seconds that importing TensorFlow and TFX takes."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quick_imports(*unneeded: str) -> Iterator[None]:
    """`unneeded` are modules that a library loads if it can. Later imports of them work."""
    hidden = [name for name in unneeded if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    was_collecting = gc.isenabled()
    # Imports make a million lasting objects, which the collector would search again and again.
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
        for name in hidden:
            del sys.modules[name]
