"""`python -m activedata` is the `activedata` command."""

from activedata.cli import main

if __name__ == "__main__":
    main(prog_name="activedata")
