"""Train one run and write its record: `python -m reproduce.train CELL --recipe fast --seed 0`."""

import sys

from bcde_tf.cli.errors import run_command
from reproduce.running.train import main

if __name__ == "__main__":
    sys.exit(run_command(main))
