"""`python -m krites_core` is the `krites` command."""

from krites_core.cli import main

main()
