"""TFX components: a spec and a thin executor each."""
