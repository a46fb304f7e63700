"""One module for each command, with `run(settings, reporter, stack)`, and what they share.

The stack keeps workers and temporary files until the command ends.
"""
