PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench constraints

demo: .venv/installed
	$(BIN)/semrecall demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# About half an hour. docs/benchmarks.md gives the method. One that fails does not stop the rest.
bench: .venv/installed-dev .venv/peers/curator/installed .venv/peers/scorers/installed .venv/release
	@failed=; for script in judging_rate "scoring_rate$(if $(LLMJUDGE), --llmjudge '$(LLMJUDGE)')" \
		local_rate readiness 'against_release .venv/release' features; do \
		printf '\n## %s\n\n' "$$script"; \
		eval "$(BIN)/python -m benchmarks.$$script" || failed="$$failed $${script%% *}"; \
	done; test -z "$$failed" || { echo "Failed:$$failed"; exit 1; }

.venv/peers/%/installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

# The release that `bench` compares with.
.venv/release: | $(BIN)/pip
	git archive --prefix=$@/ --output=$@.tar 587b025 app migrations
	tar -xf $@.tar && rm $@.tar

# For the tests. The pgvector that comes with the embedded Postgres needs AVX-512.
.venv/pgvector: | $(BIN)/pip
	micromamba create --quiet --yes --prefix '$(CURDIR)/$@' \
		--override-channels --channel conda-forge postgresql pgvector

# Pins the newest versions that pyproject.toml allows, for every platform and Python.
constraints: | $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --upgrade \
		--no-header --no-annotate --quiet -o constraints.txt

# After Ctrl-C here, venv may take pip for installed though its command is missing.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "semrecall needs Python 3.11 or later; try `make PYTHON=python3.12`")'
	$(PYTHON) -m venv .venv
	@test -e $@ || $(PYTHON) -m venv --clear .venv

# pip takes a package that Ctrl-C left half written for installed, so the next try writes all anew.
define install
@echo 'Installing into .venv. This takes a few minutes.'
@touch .venv/unfinished
$(BIN)/pip install --quiet --constraint constraints.txt --editable '$(1)' $(if $(wildcard .venv/unfinished),--ignore-installed)
@rm .venv/unfinished
endef

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(call install,.)
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(call install,.[dev])
	@touch $@ .venv/installed
