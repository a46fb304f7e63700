"""`python -m squashcli.precompile` compiles all loops ahead of the first run, as for an image."""

from squashcli.numerics.kernel.machine_code import compile_all

if __name__ == "__main__":
    compile_all()
