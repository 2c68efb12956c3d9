"""The `oneiro` command: arguments in, a report out. Each command imports what it needs only when it runs."""
