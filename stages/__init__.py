"""One script for each stage of dvc.yaml."""

from importlib.util import find_spec

if find_spec("realgain") is None or find_spec("dvc") is None:
    raise SystemExit("This `python` lacks realgain. Activate its virtual environment, and retry.")

from realgain.pipeline import tune_process

tune_process()
