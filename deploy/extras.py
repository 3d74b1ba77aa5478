"""Checks for the optional dependencies, which a device on the line does not have."""

from importlib.util import find_spec

from ..edge.core.errors import UserError


def require_tensorflow(task: str, alternative: str = "run it on a machine that has it") -> None:
    """Raise UserError unless the `train` extra is installed. The message starts with `task`."""
    if not all(map(find_spec, ("tensorflow", "keras_hub", "tf2onnx"))):
        raise UserError(
            f"{task} needs TensorFlow. Install the `train` extra (pip install '.[train]'), or {alternative}."
        )


def require_demo_broker() -> None:
    """Raise UserError unless the `demo` extra is installed."""
    if not find_spec("iotcore"):
        raise UserError("The demo needs the MQTT broker iotcore. Install the `demo` extra (pip install '.[demo]').")
