"""Answers one JSON request a line with the frames of that clip, until its input closes."""

from __future__ import annotations

import base64
import faulthandler
import json
import os
import signal
import sys

from ernie_vil_ft.media.decode import UnreadableMedia
from ernie_vil_ft.media.stored import as_jpeg
from ernie_vil_ft.media.video_frames import sample_frames


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends this process.
    # Answers get the real stdout to themselves, whatever a codec prints.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    answers.write("ready\n")
    answers.flush()
    for line in sys.stdin:
        request = json.loads(line)
        # If the parent was killed, nobody else would end a decoder that hangs.
        faulthandler.dump_traceback_later(request["seconds"] + 5, exit=True)
        try:
            pictures, warning = sample_frames(request["path"], request["frames"], request["shorter_side"])
            answer = {"frames": [base64.b64encode(as_jpeg(one)).decode() for one in pictures], "warning": warning}
        except UnreadableMedia as reason:
            answer = {"reason": str(reason)}
        faulthandler.cancel_dump_traceback_later()
        answers.write(json.dumps(answer) + "\n")
        answers.flush()
