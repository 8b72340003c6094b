"""One module per `tbscreen-export` command."""
