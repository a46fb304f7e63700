# `make demo`: three million simulated loans become 5,000 rows, and a model is fitted to both.
# The squash is told the response and the predictors, and not the formula.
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
fit:
  formula: cut(age, 35, 55) * home + cut(credit_used, 0.2, 0.4, 0.7) + log(income) + purpose + region
  output: ../build/demo/squash-model.parquet
roc:
  score: [bureau]
  output: ../build/demo/roc.parquet
  plot: ../build/demo/roc.png
