"""The `ferrodml` command."""

import signal
import sys

from ferrodml import _native


def main() -> int:
    # Python's handler would only take note of Ctrl-C, and raise it when the script has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command_line(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
