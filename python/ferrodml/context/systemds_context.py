"""The context, which makes the nodes that graphs start from."""

from __future__ import annotations

import builtins
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from ferrodml.context import _reading
from ferrodml.context._runner import Runner
from ferrodml.operator import Combine, Frame, List, Matrix, OperationNode, Scalar, Source, _operands
from ferrodml.script_building._text import unquoted

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ferrodml._settings import Settings

_DENSITIES = ("uniform", "normal", "poisson")


class SystemDSContext(Runner):
    """Makes lazy nodes, and runs their graphs in this process.

    Args:
        capture_statistics: Keeps a report of each `compute()` for `get_stats()`.
        capture_stdout: Keeps what scripts print for `get_stdout()`, and their warnings for `get_stderr()`.
        settings: Those of `ferrodml.run`, such as `threads` and `library`.

    The other parameters concern the JVM of the `systemds` package, and have no effect.
    """

    def __init__(
        self,
        port: int = -1,
        capture_statistics: bool = False,
        capture_stdout: bool = False,
        logging_level: int = 30,
        py4j_logging_level: int = 50,
        data_transfer_mode: int = 1,
        multi_pipe_enabled: bool = False,
        sparse_data_transfer: bool = True,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(capture_statistics, capture_stdout, settings)
        self._layers: builtins.dict[str, Source] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, exc_val: object, exc_tb: object) -> None:
        self.close()

    def from_py(self, src: Any, *args: Any, **kwargs: Any) -> Any:
        """A `Matrix` for a NumPy array or a SciPy sparse matrix, or a `Frame` for a pandas or an Arrow table."""
        if _operands.is_matrix(src):
            return self.from_numpy(src)
        if _operands.is_table(src):
            return self.from_pandas(src)
        raise ValueError(f"from_py takes an array, a sparse matrix or a table, and not a {type(src).__name__}")

    def from_numpy(self, mat: Any, *args: Any, **kwargs: Any) -> Matrix:
        """An array as a matrix. A 1-D one is a column. It is not copied, so a change shows in the next `compute()`."""
        if not _operands.is_matrix(mat) or mat.dtype == object:
            mat = np.asarray(mat, float)
        if mat.ndim not in (1, 2):
            raise ValueError(f"a matrix has 1 or 2 dimensions, and this array has shape {mat.shape}")
        return Matrix(self, "", local_data=mat)

    def from_pandas(self, df: Any, *args: Any, **kwargs: Any) -> Frame:
        """A table as a frame. Its index is left behind."""
        if not _operands.is_table(df):
            raise ValueError(f"from_pandas takes a DataFrame or a Series, and not a {type(df).__name__}")
        return Frame(self, "", local_data=df)

    def scalar(self, v: Any) -> Scalar:
        """A number, a boolean or a string. A string loses the quotes that make it a DML literal, if it has them."""
        if isinstance(v, str):
            # The `systemds` package adds quotes but escapes none, so its programs escape those inside themselves.
            needs_quotes = '\\"' in v and '"' not in v.replace('\\"', "")
            return _operands.verbatim(self, unquoted(f'"{v}"' if needs_quotes else v))
        value = _operands.operand(self, v)
        if isinstance(value, OperationNode):
            return value.to_scalar()
        return Scalar(self, "", local_data=value.item() if isinstance(value, np.generic) else value)

    def read(self, path: str | os.PathLike[str], **kwargs: Any) -> Any:
        """The `Matrix`, `Frame`, `Scalar` or `List` in a file. The keywords are those of DML's `read`.

        The kind is that of `path.mtd`, else `data_type`, else a matrix. A frame in a `.csv` file with neither a `.mtd`
        file nor a `format` has a header, unless `header=False`.
        """
        return _reading.read(self, os.fspath(path), kwargs)

    def federated(self, addresses: Any, ranges: Any, *args: Any, **kwargs: Any) -> Any:
        """A `Matrix`, or with `type="frame"` a `Frame`, whose shards stay with the workers that own them.

        `addresses` has `host:port/path` for each shard, and `ranges` a start and an end for each, as in
        `[([0, 0], [70, 6]), ([70, 0], [120, 6])]`. The keywords are those of DML's `federated`.
        """
        kind = unquoted(kwargs.pop("type", "matrix"))
        named = {
            "addresses": [_operands.text(self, address) for address in addresses],
            "ranges": [[*corner] for ends in ranges for corner in ends],
            "type": _operands.verbatim(self, kind),
        }
        is_frame = kind.lower() == "frame" or isinstance(kwargs.get("local_matrix"), Frame)
        return (Frame if is_frame else Matrix)(self, "federated", None, named | kwargs)

    def full(self, shape: tuple[Any, Any], value: Any) -> Matrix:
        """A matrix with `value` in every cell."""
        rows, cols = shape
        data = float(value) if isinstance(value, bool | np.bool_) else value
        return Matrix(self, "matrix", None, {"data": data, "rows": rows, "cols": cols})

    def seq(self, start: Any, stop: Any = None, step: Any = 1) -> Matrix:
        """The column from `start` to `stop`, both included. With one argument, it runs from 0 to that."""
        if stop is None:
            start, stop = 0, start
        sequence = Matrix(self, "seq", [start, stop, step])
        are_numbers = all(isinstance(value, int | float | np.number) for value in (start, stop, step))
        if are_numbers and start > stop and step > 0:
            # DML refuses this of literals, but turns a step of 1 round if it is a variable, as all are here.
            refusal = OperationNode(self, "stop", [f"seq cannot go from {start} to {stop} in steps of {step}"])
            sequence._form = "seq({1}, {2}, {3})"
            sequence.unnamed_input_nodes = [refusal, *sequence.unnamed_input_nodes]
        return sequence

    def rand(
        self,
        rows: Any,
        cols: Any,
        min: Any = None,
        max: Any = None,
        pdf: str = "uniform",
        sparsity: Any = None,
        seed: Any = None,
        lamb: Any = 1,
    ) -> Matrix:
        """A random matrix. A seed gives SystemDS's numbers; without one, each `compute()` draws anew.

        Args:
            min, max: The range of `"uniform"`, by default 0 to 1.
            pdf: `"uniform"`, `"normal"` or `"poisson"`.
            sparsity: The chance that a cell is drawn, and not 0.
            lamb: The mean of `"poisson"`.
        """
        if unquoted(pdf) not in _DENSITIES:
            raise ValueError(f"pdf must be one of {', '.join(_DENSITIES)}, but is {pdf!r}")
        for name, size in (("rows", rows), ("cols", cols)):
            if isinstance(size, int | float | np.number) and size < 0:
                raise ValueError(f"{name} must be at least 0, but is {size}")
        options = {"rows": rows, "cols": cols, "min": min, "max": max, "pdf": pdf, "sparsity": sparsity, "seed": seed}
        options["lambda"] = lamb
        return Matrix(self, "rand", None, {name: value for name, value in options.items() if value is not None})

    def source(self, path: str | os.PathLike[str], name: str) -> Source:
        """An object with a method for each function of a DML file."""
        return Source(self, path, name)

    def combine(self, *args: OperationNode) -> Combine:
        """One node that runs several writes and prints, so that what they share is computed once."""
        return Combine(self, "", args)

    def array(self, *args: Any) -> List:
        """A list of unnamed elements."""
        return List(self, "list", args)

    def dict(self, /, **kwargs: Any) -> List:
        """A list of named elements."""
        return List(self, "list", None, kwargs)

    def list(self, /, *args: Any, **kwargs: Any) -> List:
        """A list whose elements all have names, or none."""
        return List(self, "list", args, kwargs)
