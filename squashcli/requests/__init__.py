"""A command's options, config and input files become one frozen request."""
