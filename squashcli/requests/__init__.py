"""A command's options, config and input files become one frozen request.

The module that has a command's name has its `build(settings, reporter, stack)`. The stack keeps
workers and temporary files until the command ends. The other modules are what those share.
"""
