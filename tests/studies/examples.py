"""The two studies in `examples/`, as modules."""

import importlib.util
from pathlib import Path


def load(name):
    path = Path(__file__).parents[2] / "examples" / f"{name}.py"
    spec = importlib.util.spec_from_file_location(name, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


rectangle, control_flow = load("rectangle"), load("control_flow")
