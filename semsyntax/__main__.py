"""`python -m semsyntax`."""

from semsyntax.cli.commands import main

raise SystemExit(main())
