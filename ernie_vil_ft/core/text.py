"""Users' names and values, made fit for messages."""

from __future__ import annotations

import os
import re
import shlex
import subprocess

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN_WORD = re.compile(r"[\w./:=+@%-]+")
# Both are PowerShell's, which takes typographic quotes for plain ones.
_ACTIVE_IN_DOUBLE_QUOTES = re.compile('[$`"“”„]')
_SINGLE_QUOTE = re.compile("['‘’‚‛]")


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
        # cmd sets this variable, and PowerShell does not.
        return windows_command(texts, is_powershell="PROMPT" not in os.environ)
    return " ".join(text if _PLAIN_WORD.fullmatch(text) else shlex.quote(text) for text in texts)


def windows_command(words: list[str], is_powershell: bool) -> str:
    """A command for PowerShell or for cmd."""
    command = " ".join(_quoted_for_windows(word, is_powershell) for word in words)
    if is_powershell and command.startswith(("'", '"')):
        return f"& {command}"  # Or it would take the program's name for a text.
    return command


def _quoted_for_windows(word: str, is_powershell: bool) -> str:
    if _PLAIN_WORD.fullmatch(word.replace("\\", "/")):
        return word
    if is_powershell and _ACTIVE_IN_DOUBLE_QUOTES.search(word):
        return "'" + _SINGLE_QUOTE.sub(r"\g<0>\g<0>", word) + "'"
    # list2cmdline quotes only for a space, but cmd and PowerShell also act on < > & | ^ , ; and brackets.
    return '"' + subprocess.list2cmdline([f" {word}"])[2:]
