"""Run the command as ``python -m mercer``."""

from mercer.cli import main

raise SystemExit(main())
