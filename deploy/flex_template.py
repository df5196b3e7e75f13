"""What a Flex Template runs. Dataflow passes its parameters and Beam's arguments in one list."""

import argparse
import sys

from recordmill.cli.main import main

if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--recipe", required=True)
    own, beam_args = parser.parse_known_args()
    sys.exit(main(["run", own.recipe, "--", *beam_args]))
