"""Run one component's executor on artifacts in a folder."""


def artifact(kind, folder):
    folder.mkdir(parents=True, exist_ok=True)
    made = kind()
    made.uri = str(folder)
    return made


def execute(component, folder, inputs, **properties):
    """Returns the output artifacts by name."""
    outputs = {
        name: artifact(output.type, folder / component.__name__ / name)
        for name, output in component.SPEC_CLASS.OUTPUTS.items()
    }
    executor = component.EXECUTOR_SPEC.executor_class
    context = executor.Context(tmp_dir=str(folder / "tmp"), unique_id="1")
    executor(context).Do(
        {name: [one] for name, one in inputs.items()},
        {name: [one] for name, one in outputs.items()},
        properties,
    )
    return outputs
