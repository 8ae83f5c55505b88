import sys

from zymase.cli import main

sys.exit(main())
