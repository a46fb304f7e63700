# Each target installs what it needs into $(VENV), made with $(PYTHON): Python 3.11 or later.
# To use an environment that you have, and install nothing: make demo BIN=/path/to/env/bin

PYTHON ?= python3
VENV ?= .venv
ifneq ($(origin BIN),command line)
BIN := $(VENV)/bin
needs = $(VENV)/has-$(1)
endif
PY := $(BIN)/python
SQUASHCLI := $(BIN)/squashcli

.DELETE_ON_ERROR:
.PHONY: help demo paper test quick lint docs bench clean

help:
	@echo "make demo   squash three million simulated loans, try three models, and refit them"
	@echo "make paper  repeat the experiment of Owen (2000) on a simulated credit table"
	@echo "make test   run the tests"
	@echo "make quick  run those of the numerical code and the fits, in about a minute"
	@echo "make lint   check style, types and the layers of imports"
	@echo "make docs   write the reference, the signatures and the output shown in the manual, again"
	@echo "make bench  time squashcli beside other tools"
	@echo "make clean  remove build/"

# Set-up. Each step waits for the one before it, so that no two pips run at once.

$(VENV)/has-pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: pass PYTHON=python3.11, say.")'
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install -q 'pip>=25.1'
	@touch $@

$(VENV)/has-core: INSTALL = -e .
$(VENV)/has-trees: INSTALL = -e '.[trees]'
$(VENV)/has-test: INSTALL = -e '.[all]' --group test
$(VENV)/has-bench: INSTALL = --group bench
$(VENV)/has-core: $(VENV)/has-pip
$(VENV)/has-trees: $(VENV)/has-core
$(VENV)/has-test: $(VENV)/has-trees
$(VENV)/has-bench: $(VENV)/has-test
$(addprefix $(VENV)/has-,core trees test bench): pyproject.toml
	$(PY) -m pip install -q $(INSTALL)
	@touch $@

test: | $(call needs,test)
	$(PY) -m pytest -n auto

quick: | $(call needs,test)
	$(PY) -m pytest -n auto tests/numerics tests/columns tests/design tests/options tests/format_? \
		tests/models/test_fit.py tests/models/test_refit.py tests/squashing/test_engine.py

lint: | $(call needs,test)
	$(PY) -m ruff check
	$(PY) -m ruff format --check
	$(PY) -m mypy
	$(BIN)/lint-imports --no-cache

docs: | $(call needs,test)
	$(PY) -m tests.docs.signatures
	$(PY) -m tests.docs.reference
	$(PY) -m tests.docs.tutorial

bench: | $(call needs,bench)
	$(PY) -m tests.benchmarks.speed
	$(PY) -m tests.benchmarks.exact

clean:
	rm -rf build

# The demo. configs/demo.yaml names each step's input and output.

D := build/demo
DEMO := -c configs/demo.yaml
plain := .
banded := cut(age, 35, 55) + home + cut(credit_used, 0.2, 0.4, 0.7) + log(income) + purpose + region
crossed := $(banded) + cut(age, 35, 55):home
CANDIDATES := $(patsubst %,$(D)/%.parquet,plain banded crossed)

demo: $(D)/roc.png $(D)/coefficients.txt
	@cat $(D)/coefficients.txt
	@echo; echo "The exact fits are in $(D)/exact, and the ROC curves in $(D)/roc.png."

$(D)/book.parquet: squashcli/examples/book.py | $(call needs,core)
	$(PY) -m squashcli.examples.book $@ 3000000

# Squash once.
$(D)/moments.parquet: $(D)/book.parquet configs/demo.yaml | $(call needs,core)
	$(SQUASHCLI) moments $(DEMO) -q

$(D)/small.parquet: $(D)/moments.parquet | $(call needs,core)
	$(SQUASHCLI) squash $(DEMO)

# Explore: none of these fits reads the table.
$(CANDIDATES): $(D)/%.parquet: $(D)/small.parquet | $(call needs,core)
	$(SQUASHCLI) fit $(DEMO) -q --formula '$($*)' -o $@

# Refit the short list to the table, all together.
$(D)/exact/crossed.parquet: $(CANDIDATES) | $(call needs,core)
	$(SQUASHCLI) refit $(DEMO) $(addprefix --model ,$^)

# The last of them on a random sample of the squash's size, to compare.
$(D)/sample.parquet: $(D)/moments.parquet | $(call needs,core)
	$(SQUASHCLI) squash $(DEMO) -q --method random -o $@

$(D)/random.parquet: $(D)/sample.parquet | $(call needs,core)
	$(SQUASHCLI) fit $< $(DEMO) -q --formula '$(crossed)' -o $@

COMPARED := $(patsubst %,$(D)/%.parquet,exact/crossed crossed random)

$(D)/roc.png: $(COMPARED) | $(call needs,core)
	$(SQUASHCLI) roc $(DEMO) -q $(addprefix --model ,$^)

$(D)/coefficients.txt: $(COMPARED) | $(call needs,core)
	$(PY) -m squashcli.examples.coefficients $^ > $@

# The paper. A run is METHOD-ROWS; `random` and `el` share their rows, which are nested.

TABLE := build/credit.csv
P := build/paper
PAPER := -c configs/paper.yaml -q
RUNS := $(foreach method,random el auto,$(addprefix $(method)-,1000 2000 4000 8000))
SQUASHES := $(RUNS:%=$(P)/squash-%.parquet)
LOGITS := $(RUNS:%=$(P)/logit-%.parquet)
TREES := $(RUNS:%=$(P)/trees-%.parquet)

paper: $(P)/tables.md
	@cat $<
	@echo; echo "The figures are $(P)/figure-1.png to figure-3.png. See docs/paper.md."

$(TABLE): squashcli/examples/credit.py | $(call needs,core)
	$(PY) -m squashcli.examples.credit $@

$(P)/moments.parquet: $(TABLE) configs/paper.yaml | $(call needs,trees)
	$(SQUASHCLI) moments $(PAPER)

$(SQUASHES): $(P)/squash-%.parquet: $(P)/moments.parquet | $(call needs,trees)
	$(SQUASHCLI) squash $(PAPER) --method $(subst -, -n ,$*) -o $@

$(LOGITS): $(P)/logit-%.parquet: $(P)/squash-%.parquet | $(call needs,trees)
	$(SQUASHCLI) fit $< -q -o $@

$(TREES): $(P)/trees-%.parquet: $(P)/squash-%.parquet | $(call needs,trees)
	$(SQUASHCLI) fit $< -q --learner trees -o $@

$(P)/logit-all.parquet: $(TABLE) configs/paper.yaml | $(call needs,trees)
	$(SQUASHCLI) fit $(TABLE) $(PAPER) -o $@

$(P)/trees-all.parquet: $(TABLE) configs/paper.yaml | $(call needs,trees)
	$(SQUASHCLI) fit $(TABLE) $(PAPER) --learner trees -o $@

$(P)/roc.json: $(P)/logit-all.parquet $(LOGITS) $(P)/trees-all.parquet $(TREES) | $(call needs,trees)
	$(SQUASHCLI) roc $(PAPER) --score V1 $(addprefix --model ,$^) -o $(P)/roc.parquet --json > $@

$(P)/compare.json: $(TABLE) configs/paper.yaml | $(call needs,trees)
	@mkdir -p $(@D)
	$(SQUASHCLI) compare $(PAPER) --json > $@

$(P)/tables.md: squashcli/examples/paper.py $(P)/roc.json $(P)/compare.json | $(call needs,trees)
	$(PY) -m squashcli.examples.paper $(P) > $@
