"""``python -m neurodiverse``."""

import sys

from neurodiverse.cli import main

sys.exit(main())
