"""`python -m posterity` is the command."""

import sys

from posterity.cli import main

sys.exit(main())
