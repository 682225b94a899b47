"""`python -m rtstan`."""

import sys

from rtstan.cli import main

sys.exit(main())
