"""`python -m oneiro` is the `oneiro` command."""

from oneiro.cli.app import main

main()
