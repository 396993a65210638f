"""Layers in a row."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ferrodml.operator import Matrix, MultiReturn
from ferrodml.operator.nn.layer import Layer


class Sequential(Layer):
    """Feeds the output of each layer to the next. It acts as a list of its layers."""

    def __init__(self, *args: Any) -> None:
        """Takes the layers, or one list of them."""
        super().__init__()
        self.layers: list[Any] = list(args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args)

    def __len__(self) -> int:
        return len(self.layers)

    def __getitem__(self, idx: int | slice) -> Any:
        return self.layers[idx]

    def __setitem__(self, idx: int, value: Layer) -> None:
        self.layers[idx] = value

    def __delitem__(self, idx: int | slice) -> None:
        del self.layers[idx]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __reversed__(self) -> Iterator[Any]:
        return iter(self.layers[::-1])

    def push(self, layer: Layer) -> None:
        """Adds a layer at the end."""
        self.layers.append(layer)

    def pop(self) -> Any:
        """Removes the last layer, and gives it."""
        return self.layers.pop()

    def _instance_forward(self, X: Matrix) -> Any:
        for layer in self.layers:
            X = _first(layer.forward(X))
        return X

    def _instance_backward(self, dout: Matrix, X: Matrix) -> Any:
        inputs = [X]
        for layer in self.layers[:-1]:
            inputs.append(_first(layer.forward(inputs[-1])))
        for layer in reversed(self.layers):
            dout = _first(layer.backward(dout, inputs.pop()))
        return dout


def _first(result: Any) -> Any:
    return result[0] if isinstance(result, MultiReturn) else result
