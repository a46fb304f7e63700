# Frequency, severity and pure premium from one squash of simulated policies: docs/pricing.md.
input: ../build/policies.parquet
derive:
  average: cost / nullif(claims, 0)
  premium: cost / years
predictors: [age, power, density, cover, fuel]
response: claims
exposure: years
also:
  - {response: average, family: gamma, weights: claims, weight_kind: variance}
  - {response: premium, family: tweedie, weights: years, weight_kind: variance}
holdout: 0.2

moments:
  output: ../build/pricing/moments.parquet
squash:
  rows: 3000
  output: ../build/pricing/small.parquet
profile:
  report: ../build/pricing/profile.html
fit:
  formula: cut(age, 22, 26, 35) + log(power) + log(density) + cover + fuel
  reference: [age=40, cover=standard, fuel=petrol]
  output: ../build/pricing/frequency.parquet
refit:
  output: ../build/pricing/exact
