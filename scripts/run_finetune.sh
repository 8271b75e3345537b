#!/usr/bin/env bash
# Stands in for run_finetune.py of PaddleNLP's ERNIE-ViL 2.0 example: the same flags, and both towers tuned.
# See docs/upstream.md.
set -euo pipefail

checkout_command="$(dirname "${BASH_SOURCE[0]}")/../.venv/bin/ernie-ft"
if command -v ernie-ft >/dev/null; then
    exec ernie-ft train --tune full "$@"
elif [ -x "$checkout_command" ]; then
    exec "$checkout_command" train --tune full "$@"
fi
echo 'ernie-ft is not installed here. Fix: activate its environment, or run pip install ".[gpu]" or ".[cpu]" in the checkout.' >&2
exit 2
