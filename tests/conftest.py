import os

from squashcli.numerics.kernel.machine_code import compile_all

# As the command line sets it: LightGBM's idle threads would spin beside the other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


def pytest_sessionstart():
    compile_all()  # or whichever test came first would see the note about it
