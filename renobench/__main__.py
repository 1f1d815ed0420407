import sys

from renobench.cli.main import main

sys.exit(main())
