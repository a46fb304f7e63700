# `make demo`: the default squash of a simulated credit table, from the table to a ROC plot.
# This table fits in the pool, so the squash's fit is all but exact; docs/gains.md has larger ones.
# Paths are relative to this file.
input: ../build/credit.csv
response: V41
ignore: [V1] # the custom score: a benchmark, not a predictor
missing: [-9999]
max_missing: 0.1
impute: class-midpoint

moments:
  output: ../build/demo/moments.parquet
squash:
  rows: 2000
  output: ../build/demo/small.parquet
fit:
  output: ../build/demo/squash-model.parquet
roc:
  score: [V1]
  output: ../build/demo/roc.parquet
  plot: ../build/demo/roc.png
