"""The `verify` command. Each subcommand is a module with `main(arguments) -> exit status`."""
