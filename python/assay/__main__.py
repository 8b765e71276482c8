"""The `assay` command: the C++ command line, with a loader for Python targets."""

import os
import signal
import sys

from assay import _evaluate, _native
from assay._addresses import import_source
from assay._target import LAUNCHER, load


def main() -> int:
    # Python's own handler would wait for the C++ code to come back.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.argv[1:2] == ["evaluate"]:
        return _evaluate.main(sys.argv[2:])
    # What a target prints must not mix with the report, which the C++ code writes.
    sys.stdout = sys.stderr
    try:
        # Workers inherit the variable, and so get the user's operations too.
        for source in filter(None, os.environ.get("ASSAY_IMPORT", "").split(os.pathsep)):
            import_source(source)
        return _native.run_command(sys.argv[1:], LAUNCHER, load)
    except _native.InputError as error:
        print(f"assay: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
