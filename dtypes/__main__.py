"""`python -m dtypes`."""

from dtypes._cli import main

raise SystemExit(main())
