#!/usr/bin/env bash
# Installs the committed package from a wheel and from its git URL, and runs both jobs
# outside the checkout. The argument is a Python that has the dependencies.
set -euo pipefail
python=$1
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

git clone --quiet "$checkout" source
"$python" -m pip wheel --quiet --no-deps --wheel-dir . ./source
for origin in ./*.whl "git+file://$checkout"; do
    rm -rf site
    "$python" -m pip install --quiet --no-deps --target site "$origin"
    test -f site/sklearn_lld/py.typed
    export PYTHONPATH=$work/site
    "$python" -c "import sklearn_lld; assert sklearn_lld.__file__.startswith('$work/site')"
    # The README and these two pages go from CSV files to intervals and a threshold.
    for page in README docs/tables docs/gallery; do
        sed -n '/^```python/,/^```/{/^```/!p}' "source/$page.md" > page.py
        "$python" page.py
    done
done
