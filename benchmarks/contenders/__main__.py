"""Usage: python -m contenders MODULE.FUNCTION FOLDER JSON_OPTIONS. Prints one line of JSON."""

import json
import pkgutil
import resource
import sys
from pathlib import Path

from contenders import cpu


def _peak_megabytes() -> float:
    """This process's own peak (which, unlike `ru_maxrss`, leaves out its parent's), or a child's if that is higher."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return max(int(status["VmHWM"].split()[0]), resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) / 1024


if __name__ == "__main__":
    timed = pkgutil.resolve_name(f"contenders.{sys.argv[1]}")(Path(sys.argv[2]), **json.loads(sys.argv[3]))
    started = cpu()
    found = timed()
    found = {"seconds": found.pop("stopped", cpu()) - started, "megabytes": _peak_megabytes()} | found
    print(json.dumps(found))
