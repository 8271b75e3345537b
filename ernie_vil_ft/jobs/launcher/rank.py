"""One of the processes that --nproc starts."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
import time
import traceback
from pathlib import Path
from typing import Any

from filelock import Timeout

from ernie_vil_ft.core.errors import InputError, Interrupted, JobFailed
from ernie_vil_ft.files.drafts import replacing_file
from ernie_vil_ft.jobs.launcher.launch import POLL_SECONDS, Exchange, Sender
from ernie_vil_ft.jobs.train import run_train
from ernie_vil_ft.system.ranks import Ranks


def _obey(exchange: Exchange) -> None:
    """Pass on the command's request to stop, and never outlive it, even if it is killed."""
    command = exchange.life("command")
    has_asked = False
    while True:
        try:
            with command.acquire(timeout=0):
                os._exit(1)
        except Timeout:
            time.sleep(POLL_SECONDS)
        if not has_asked and exchange.stop_request.exists():
            has_asked = True
            os.kill(os.getpid(), signal.SIGTERM)


def _train(exchange: Exchange) -> dict[str, Any]:
    try:
        return {"result": run_train(json.loads(exchange.settings.read_bytes()), Sender(exchange.events))}
    except InputError as error:
        return {"problems": [problem.to_json() for problem in error.problems]}
    except Interrupted as stop:
        return {"stopped": stop.reason.to_json()}
    except JobFailed as failure:
        return {"failed": failure.reason.to_json()}
    except Exception:  # noqa: BLE001  The command raises it, with this traceback.
        return {"error": traceback.format_exc()}


def main(exchange: Exchange) -> int:
    """Train as one rank, and write the outcome for the command. Returns the exit status."""
    rank = Ranks.from_launcher().rank
    with exchange.life(rank):
        threading.Thread(target=_obey, args=[exchange], daemon=True).start()
        outcome = _train(exchange)
        with replacing_file(exchange.outcome(rank)) as draft:
            draft.write_text(json.dumps(outcome), encoding="ascii")
    if "result" in outcome or "stopped" in outcome:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main(Exchange(Path(sys.argv[1]))))
