# Every target but `install` makes its own virtual environment, and needs only Python 3.11+.
PYTHON ?= python3
PG_CONFIG ?= pg_config
VENV ?= .venv
PARALLEL ?= --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: help demo test contract lint bench install freeze
.NOTPARALLEL:

help:
	@echo 'make demo     recommend films from an embedded PostgreSQL (ARGS=--movielens for real ratings)'
	@echo 'make test     run the tests (ARGS go to pytest)'
	@echo 'make contract run the tests of what may differ between servers (PYCBF_TEST_POSTGRES picks one)'
	@echo 'make lint     check the Python and the SQL'
	@echo 'make bench    run the benchmarks, for hours (ARGS=--quick for minutes, ARGS=--help for the rest)'
	@echo 'make install  copy the extension into the PostgreSQL of PG_CONFIG, under DESTDIR'
	@echo 'make freeze   list this version as released, after which its SQL may not change'

demo: $(VENV)/.has-package
	@$(VENV)/bin/pycbf demo $(ARGS)

test: $(VENV)/.has-test
	$(VENV)/bin/python -m pytest $(PARALLEL) $(ARGS)

contract: $(VENV)/.has-test
	$(VENV)/bin/python -m pytest $(PARALLEL) $(ARGS) tests/sql/test_reads.py tests/sql/test_cases.py tests/sql/test_arguments.py \
	  tests/sql/test_recommenders.py tests/sql/test_contract.py tests/operations/test_roles.py \
	  tests/operations/test_upgrades.py tests/operations/test_servers.py \
	  -k 'not (catalogue or least_similar or (brute_force and not tenants) or changed_options or embedded or trained or pgbouncer or standby)'

lint: $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/sqlfluff lint --processes 0 $$(find . -name "*.sql" -not -path "./.*" -not -path "./build/*")

bench: $(VENV)/.has-bench
	$(VENV)/bin/python -m tests.benchmarks $(ARGS)

install:
	@share=$$("$(PG_CONFIG)" --sharedir) || { \
	  echo 'Name your PostgreSQL: make install PG_CONFIG=/path/to/pg_config' >&2; exit 1; }; \
	$(PYTHON) pycbf/store/scripts.py "$(DESTDIR)$$share/extension"

freeze: $(VENV)/.has-package
	$(VENV)/bin/python -c 'from pycbf.store.scripts import freeze; freeze()'

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
	  echo 'cbf needs Python 3.11 or later. Name one: make $(MAKECMDGOALS) PYTHON=python3.12' >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { \
	  echo '$(PYTHON) cannot make a virtual environment. On Debian or Ubuntu: apt-get install python3-venv' >&2; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-package: TARGET = .
$(VENV)/.has-test: TARGET = .[test]
$(VENV)/.has-lint: TARGET = .[test,lint]
$(VENV)/.has-bench: TARGET = .[test,bench]
$(VENV)/.has-package $(VENV)/.has-test $(VENV)/.has-bench $(VENV)/.has-lint: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --editable '$(TARGET)'
	@touch $@
