import subprocess
import sys

PROGRAM = """
import gc, sys
from histovote.imports import quick_imports

with quick_imports("keras.src.optimizers"):
    import tensorflow as tf
print("keras" in sys.modules, gc.isenabled())
print(tf.keras.optimizers.Adam(0.5).get_config()["learning_rate"])
"""


def test_tensorflow_starts_without_keras_which_still_works_later():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert printed == "False True\n0.5\n"
