"""`python -m taper` is the `taper` command."""

import sys

from taper.cli import main

sys.exit(main())
