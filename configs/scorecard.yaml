# A scorecard on a simulated book of loans, tested on later ones: docs/scorecard.md.
input: ../build/book.parquet
where: status <> 'open'
derive:
  bad: status = 'charged off'
  history: (issued - first_credit) / 365.25
holdout_where: issued >= '2024-01-01'
response: bad
predictors: [age, income, credit_used, history, home, purpose, region]

moments:
  output: ../build/scorecard/moments.parquet
squash:
  rows: 3000
  output: ../build/scorecard/small.parquet
profile:
  report: ../build/scorecard/profile.html
fit:
  formula: bands(credit_used, 5) + bands(history, 3) + spline(age, 3) + log(income) + home + purpose
  reference: [purpose=debt]
  output: ../build/scorecard/model.parquet
refit:
  output: ../build/scorecard/exact
evaluate:
  model: ../build/scorecard/exact/model.parquet
  score: [bureau]
  plot: ../build/scorecard/gains.png
