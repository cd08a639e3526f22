"""Times Ingot beside PyTorch in one run and checks its outputs: `python -m bench --help`."""
