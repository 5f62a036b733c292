"""Makes the `tfx` command load our Kubeflow handler, because its own cannot be imported.

`histovote.pth` imports this, and only in a program with tfx in its name.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path

_STOCK_HANDLER = "tfx.tools.cli.handler.kubeflow_handler"


class _HandlerFinder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != _STOCK_HANDLER:
            return None
        return spec_from_file_location(name, Path(__file__).with_name("handler.py"))


sys.meta_path.insert(0, _HandlerFinder())
