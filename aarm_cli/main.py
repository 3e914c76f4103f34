"""The entry point. A problem that the user can mend is a message, never a traceback.

Little is imported up here, so that Ctrl-C is handled from the first moment.
"""

import _thread
import gc
import io
import signal
import sys
import threading
from types import FrameType
from typing import Any

_INTERRUPTED = 130


def main() -> None:
    interrupted = False

    def on_ctrl_c(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def on_unraisable(event: Any) -> None:
        """Ctrl-C inside a compiler's callback or a finaliser would be printed, and then lost."""
        if event.exc_type is KeyboardInterrupt:
            threading.Timer(0.05, _thread.interrupt_main).start()
        else:
            hook(event)

    hook, sys.unraisablehook = sys.unraisablehook, on_unraisable
    handler = signal.signal(signal.SIGINT, on_ctrl_c)
    try:
        _run()
    except BaseException as error:
        # An extension module that is interrupted as it loads raises an ImportError instead.
        if interrupted or getattr(error, "code", None) == _INTERRUPTED:
            print("Interrupted. Run the same command again to resume.", file=sys.stderr)
            raise SystemExit(_INTERRUPTED) from None
        raise
    finally:
        sys.unraisablehook = hook
        signal.signal(signal.SIGINT, signal.SIG_IGN if interrupted else handler)


def _run() -> None:
    gc.set_threshold(50_000)  # Imports and figures make many objects, and little garbage.
    from aarm_cli import terminal
    from aarm_cli.commands import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may not have every subject's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    terminal.show_warnings()
    try:
        app(prog_name="aarm")
    except OSError as error:
        remedy = "What was stored is intact; mend that and run the same command again."
        terminal.say(f"Error: {error}. {remedy}", "red", terminal.errors)
        sys.exit(1)
    except (ValueError, RuntimeError) as error:
        from samplers.base.errors import InputError, SamplingError

        if not isinstance(error, InputError | SamplingError):
            raise
        terminal.say(f"Error: {error}", "red", terminal.errors)
        sys.exit(2 if isinstance(error, InputError) else 1)
