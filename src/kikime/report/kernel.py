"""A private Jupyter kernel for one run of a notebook."""

import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from jupyter_client.manager import KernelManager

from kikime.report import relay


@contextmanager
def started(folder: Path, study: str) -> Iterator[KernelManager]:
    """A kernel in `folder`, which goes on to import a study while the caller does something else."""
    manager = KernelManager(
        kernel_name="python3",
        client_class="jupyter_client.asynchronous.AsyncKernelClient",
        # Sockets in our private folder, since other users of the machine could listen on a TCP port.
        transport="tcp" if sys.platform == "win32" else "ipc",
    )
    settings = [
        "--IPKernelApp.log_level=CRITICAL",
        "--HistoryManager.enabled=False",
        f"--ipython-dir={folder}",
        f"--ext={relay.__name__}",
        f"--IPKernelApp.exec_lines=import {relay.__name__}; {relay.__name__}.prepare({study!r})",
    ]
    has_finished = False
    with chdir(folder):  # The sockets' paths are relative, as a whole one may be too long for a socket.
        try:
            manager.start_kernel(extra_arguments=settings)
            yield manager
            has_finished = True
        finally:
            if manager.has_kernel:
                manager.shutdown_kernel(now=has_finished)  # One that is cut short may have files to clear away.
