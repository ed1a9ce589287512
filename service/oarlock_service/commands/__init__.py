"""One module for each subcommand of `oarlock`."""
