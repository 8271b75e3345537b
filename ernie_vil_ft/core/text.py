"""Users' names and values, made fit for messages."""

from __future__ import annotations

import os
import re
import shlex
import subprocess

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN_WORD = re.compile(r"[\w./:=+@%-]+")


def printable(text: str) -> str:
    """`text` with whatever would steer a terminal spelt out."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found.group())[1:-1], text)


def shortened(text: str, limit: int = 60) -> str:
    """`text`, cut to about `limit` characters."""
    if len(text) <= limit:
        return text
    return text[:limit] + "..."


def sized(size: float) -> str:
    """A number of bytes in MiB or GiB."""
    if size >= 2**30:
        return f"{size / 2**30:,.1f} GiB"
    if size >= 2**23:
        return f"{size / 2**20:,.0f} MiB"
    return f"{size / 2**20:,.1f} MiB"


def shell_command(*words: object) -> str:
    """A command that can be pasted into this system's shell, whatever the words hold."""
    texts = [str(word) for word in words]
    if os.name == "nt":
        return " ".join(map(_quoted_for_windows, texts))
    return " ".join(text if _PLAIN_WORD.fullmatch(text) else shlex.quote(text) for text in texts)


def _quoted_for_windows(word: str) -> str:
    if _PLAIN_WORD.fullmatch(word.replace("\\", "/")):
        return word
    # list2cmdline quotes only for a space, but cmd and PowerShell also act on < > & | ^ , ; and brackets.
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]
