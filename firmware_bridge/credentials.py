"""Secret files. systemd hands a service its own copy, so that the original can be root's alone."""

import os
from pathlib import Path


def secret_file(credential: str, configured: str) -> Path:
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return copy if folder and (copy := Path(folder, credential)).exists() else Path(configured)
