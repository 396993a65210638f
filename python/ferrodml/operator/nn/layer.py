"""The base of layers."""

from __future__ import annotations

from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ferrodml.context import SystemDSContext
    from ferrodml.operator import Source


class Layer:
    """A layer of a network.

    On the class, `forward` and `backward` take the weights as arguments. On an instance they use its own, and are the
    methods `_instance_forward` and `_instance_backward`, which a subclass defines.
    """

    def __init__(self, sds_context: SystemDSContext | None = None, dml_script: str | None = None) -> None:
        """`dml_script` names a file in the bundled `nn/layers`, whose functions `_source` then has."""
        if sds_context is not None and dml_script is not None:
            self._source = bundled(sds_context, dml_script)
        vars(self).update(forward=self._instance_forward, backward=self._instance_backward)

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """The output for an input."""
        raise NotImplementedError

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        """The gradient of the input, or a `MultiReturn` that starts with it, from that of the output and the input."""
        raise NotImplementedError

    def _instance_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _instance_backward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError


def bundled(context: SystemDSContext, file: str) -> Source:
    """A file of `nn/layers`. A context loads each once, so that equal networks share a compiled script."""
    if file not in context._layers:
        context._layers[file] = context.source(f"nn/layers/{file}", PurePosixPath(file).stem)
    return context._layers[file]
