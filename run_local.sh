#!/usr/bin/env bash
# Runs Recordmill from this checkout, in an environment of its own.
#
#   ./run_local.sh                draw sample files in demo/, and build a dataset from some
#   ./run_local.sh test [ARGS]    run the tests; ARGS go to pytest
#   ./run_local.sh test --integration [ARGS]
#                                 run those that install other tools and servers, and use them
#   ./run_local.sh docs           build the manual as a searchable site, in site/
#   ./run_local.sh exec COMMAND   run any command in the environment
#   ./run_local.sh ARGS           run `recordmill ARGS`
#
# PYTHON names the Python for a new environment, and RECORDMILL_VENV its absolute path.
set -euo pipefail

script=${BASH_SOURCE[0]}
[ ! -L "$script" ] || script=$(readlink -f "$script")
root=$(CDPATH='' cd -- "$(dirname -- "$script")" && pwd)
venv=${RECORDMILL_VENV:-$root/.venv}

find_python() {
  local name
  for name in ${PYTHON:-python3 python3.13 python3.12 python3.11 python}; do
    if "$name" -I -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null
    then
      echo "$name"
      return
    fi
  done
  echo "Recordmill needs Python 3.11 to 3.13. Install one, or name it in PYTHON." >&2
  return 1
}

# An editable install links each file, so a new or removed file needs another one.
state() {
  cd "$root"
  pwd
  cat requirements.lock pyproject.toml
  find src cli features formats pipelines readers reporting schemas sources storage store transforms \
    -name '*.py' | LC_ALL=C sort
}

set_up() (
  cd "$root"
  if ! "$venv/bin/python" -I -c 'import uv' 2>/dev/null || [ "$(cat "$venv/home")" != "$root" ]; then
    echo "Setting up ${venv#"$root/"}. The first run downloads about 800 MB, most of it TensorFlow."
    python=$(find_python)
    if "$python" -I -c 'import ensurepip' 2>/dev/null; then
      "$python" -I -m venv --clear "$venv"
      pip=("$venv/bin/python" -I -m pip)
    else # Debian and Ubuntu package ensurepip separately.
      "$python" -I -m venv --clear --without-pip "$venv"
      pip=("$python" -m pip --python "$venv/bin/python")
    fi
    echo "$root" >"$venv/home"
    "${pip[@]}" install --quiet "$(grep '^uv==' requirements.lock)" || {
      echo "pip could not install uv. On Debian or Ubuntu, install python3-venv first."
      exit 1
    }
  fi
  # Without bytecode, every import of Beam takes seconds longer.
  install=("$venv/bin/uv" pip install --quiet --python "$venv/bin/python" --no-deps)
  "${install[@]}" --compile-bytecode --requirement requirements.lock
  "${install[@]}" --reinstall --config-setting editable_mode=strict --editable .
  "$venv/bin/python" -I -m compileall -q build
)

wanted=$(state | cksum)
if [ "$(cat "$venv/state" 2>/dev/null)" != "$wanted" ] || [ ! -x "$venv/bin/python" ] || [ ! -d "$root/build" ]; then
  set_up >&2
  echo "$wanted" >"$venv/state"
fi
export PATH=$venv/bin:$PATH

if [ $# -eq 0 ]; then
  RECORDMILL_COMMAND=$0 exec python "$root/examples/quickstart.py" "$root/demo"
fi
case $1 in
  test)
    cd "$root"
    [ "${2:-}" != --integration ] || exec pytest -o testpaths=tests/integration \
      --numprocesses 2 --dist loadfile --no-loadscope-reorder "${@:3}"
    exec pytest --numprocesses auto --maxprocesses 4 --dist worksteal "${@:2}"
    ;;
  docs)
    cd "$root"
    uv venv --quiet --allow-existing --python "$venv/bin/python" .tools/docs
    uv pip install --quiet --python .tools/docs --group docs
    .tools/docs/bin/sphinx-build --quiet --fresh-env --nitpicky --fail-on-warning docs site
    echo "Open $root/site/index.html"
    ;;
  exec) exec "${@:2}" ;;
  *) RECORDMILL_COMMAND=$0 exec recordmill "$@" ;;
esac
