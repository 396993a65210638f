"""Where a program written for the `systemds` package starts."""

from ferrodml.context.systemds_context import SystemDSContext

__all__ = ["SystemDSContext"]
