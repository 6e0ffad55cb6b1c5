"""Launch one run, or with -m a sweep. `python launch.py --help` shows the usual keys."""

import sys

from lewis_hydra.cli.main import main

if __name__ == "__main__":
    main(["launch", *sys.argv[1:]])
