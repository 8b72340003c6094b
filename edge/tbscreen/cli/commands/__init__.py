"""One module per `tbscreen` command."""
