# `make demo`: three million simulated loans become 5,000 rows. Three models are tried on those, and
# then refitted to the table. The squash is told the response and the predictors, and no formula.
# Paths are relative to this file.
input: ../build/demo/book.parquet
where: status <> 'open'
derive:
  bad: status = 'charged off'
response: bad
predictors: [age, income, credit_used, home, purpose, region]

moments:
  output: ../build/demo/moments.parquet
squash:
  rows: 5000
  output: ../build/demo/small.parquet
refit:
  output: ../build/demo/exact
roc:
  score: [bureau]
  output: ../build/demo/roc.parquet
  plot: ../build/demo/roc.png
