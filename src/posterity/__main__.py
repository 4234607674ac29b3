"""`python -m posterity` is the command."""

from posterity.cli import run

run()
