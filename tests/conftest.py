import os

# As the command line sets it: LightGBM's idle threads would spin beside the other tests.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
