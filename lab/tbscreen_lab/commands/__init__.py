"""One module per `tbscreen-lab` command."""
