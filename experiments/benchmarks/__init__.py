"""Speed and quality beside the peers. Run `python -m experiments.benchmarks --help`."""
