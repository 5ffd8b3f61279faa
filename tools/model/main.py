"""The part of `sea model` that needs PyTorch. Sea starts it, in one of two ways:

    main.py fetch NAME TARGET SEA-MODEL
    main.py train BASE TARGET SEA-MODEL < REQUEST.json
"""
import importlib.util
import json
import os
import re
import shlex
import signal
import sys
from pathlib import Path

from refusal import Refusal

REQUIREMENTS = Path(__file__).resolve().with_name("requirements.txt")


def check_packages() -> None:
    wanted = re.findall(r"^\w+", REQUIREMENTS.read_text(), re.MULTILINE)
    missing = [name for name in wanted if importlib.util.find_spec(name) is None]
    if missing:
        raise Refusal(f"{sys.executable} lacks {', '.join(missing)}; activate a virtual environment of Python 3.10 "
                      f"or later, and run: pip install -r {shlex.quote(str(REQUIREMENTS))}")


def serve(action: str, source: str, target: Path, inference: Path) -> None:
    check_packages()
    # The libraries read these when they are imported. Training has scripts in hand, so it stays off the network.
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", TRANSFORMERS_VERBOSITY="error")
    if action == "fetch":
        from pretrained import fetch
        fetch(source, target, inference)
    else:
        os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")
        from training import train
        train(json.load(sys.stdin), Path(source), target, inference)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        serve(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
    except (Refusal, OSError) as cause:
        # Sea shows what is on standard output as its own error.
        print(cause)
        sys.exit(2)
