"""Where the examples find their files."""

from pathlib import Path

from huggingface_hub import hf_hub_download


def find_file(model: str, name: str) -> str:
    """`model` is a folder, or else a repository on the Hugging Face hub."""
    return str(Path(model, name) if Path(model).is_dir() else hf_hub_download(model, name))
