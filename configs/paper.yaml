# `make paper`: the experiment of Owen (2000), on a simulated credit table. See docs/paper.md.
input: ../build/credit.csv
response: V41
ignore: [V1]
missing: [-9999]

# The preparation of his section 3.
max_missing: 0.1
power: auto
impute: class-midpoint

moments:
  output: ../build/paper/moments.parquet
squash:
  weight_scale: mean # as in the paper
compare:
  sizes: [1000, 2000, 4000, 8000]
  methods: [auto, el, random]
  seeds: 5
  output: ../build/paper/compare.parquet
  report: ../build/paper/compare.html
