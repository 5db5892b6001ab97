"""Each measurement is a process with a time limit, so that a crash or a hang costs only itself."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Any, NoReturn


class Failure(Exception):
    """A measurement could not be made."""


class Child:
    """A process that answers in lines of JSON. Closing it ends all that it started."""

    def __init__(self, *command: object, **environment: str) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [str(part) for part in command],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            env=os.environ | environment,
            start_new_session=True,
        )

    def failure(self, reason: str) -> Failure:
        self.stop()
        self.log.seek(0)
        last_lines = self.log.read().decode(errors="replace").splitlines()[-12:]
        return Failure("\n    ".join([reason, *(line[:200] for line in last_lines)]))

    def answer(self, seconds: float) -> Any:
        """The next line, while the process goes on."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], max(seconds, 0))[0]:
            raise self.failure("it ran out of time")
        if line := self.process.stdout.readline():
            return json.loads(line)
        self.output(10)
        raise self.failure("it ended with no answer")

    def tell(self, message: object) -> None:
        """Sends a line of JSON, in which paths are text."""
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(message, default=os.fspath).encode() + b"\n")

    def output(self, seconds: float) -> str:
        """All that is left, once the process has succeeded."""
        try:
            text, _ = self.process.communicate(timeout=max(seconds, 0.1))
        except subprocess.TimeoutExpired:
            raise self.failure("it ran out of time") from None
        if self.process.returncode:
            raise self.failure(f"it ended with status {self.process.returncode}")
        return text.decode(errors="replace")

    def stop(self) -> None:
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: Any) -> None:
        self.stop()
        self.process.__exit__(None, None, None)
        self.log.close()


def python_child(module: str, *arguments: object, **environment: str) -> Child:
    return Child(sys.executable, "-m", module, *arguments, **environment)


class Parent:
    """A Python child's end of the conversation. What libraries print goes to standard error."""

    def __init__(self) -> None:
        self.channel = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)

    def wait_for_turn(self) -> None:
        print(json.dumps("ready"), file=self.channel, flush=True)
        if not sys.stdin.readline():
            sys.exit("the benchmark has ended")

    def finish(self, answer: object) -> NoReturn:
        """Exit handlers are skipped: PyTorch's are slow, and CUPTI's may call back into Python."""
        print(json.dumps(answer), file=self.channel, flush=True)
        os._exit(0)
