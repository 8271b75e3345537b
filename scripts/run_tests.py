"""Sets up .venv and runs the tests. Arguments go to pytest."""

import sys

from environment import install, run

if __name__ == "__main__":
    run(install("cpu,dev,onnx") / "python", "-m", "pytest", *sys.argv[1:])
