"""`earmark review` in a process of its own."""

import re
import signal
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

from tests.support.server import EARMARK


@contextmanager
def reviewing(*arguments, stop=signal.SIGINT):
    """Gives its `url`, and once it has been stopped, its `stdout`."""
    command = [EARMARK, "review", *map(str, arguments)]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
        try:
            said = ""
            while "http://" not in said:
                line = process.stderr.readline()
                assert line, said
                said += line
            yield (review := SimpleNamespace(url=re.search(r"http://\S+", said)[0]))
        finally:
            process.send_signal(stop)
        review.stdout, errors = process.communicate()
        assert process.returncode == (-stop if stop == signal.SIGKILL else 0), errors
        assert "Traceback" not in errors
