"""One module for each command, with `run(request, reporter)`."""
