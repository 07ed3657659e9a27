#!/usr/bin/env bash
# Installs the last commit from a wheel and from a git URL, each into a new environment outside the
# checkout, and runs the demo and the report there. The wheel then serves an export, once it has
# the extra. Further arguments go to the sweep. With
# GELE_RAY_TEST_DATA, it also runs the README's first example, which downloads two encoders.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

serves() {
  export GELE_RAY_CACHE=$scratch/cache
  env/bin/gele-ray export --study "$(basename results/studies/demo*)" --to served
  env/bin/gele-ray serve served 2>refused && exit 1
  grep --quiet "needs the extra 'serve'" refused
  env/bin/pip install --quiet --disable-pip-version-check -c "$root/constraints.txt" "$1[serve]"
  coproc server { exec env/bin/gele-ray serve served --port 0; }
  local pid=$server_PID status=0 line
  read -r line <&"${server[0]}"
  curl --silent --fail --noproxy '*' --json '{"texts": ["a text"]}' "${line##* }" >answer || status=$?
  kill "$pid" && wait "$pid"
  test $status = 0 && grep '"predicted":"' answer || exit 1
}

git clone --quiet "$root" source
"$root/.venv/bin/python" -m build --outdir dist source >/dev/null
for package in dist/*.whl "git+file://$root"; do
  rm -rf env results cache
  python3 -m venv env
  env/bin/pip install --quiet --disable-pip-version-check -c "$root/constraints.txt" "$package"
  GELE_RAY_CACHE=$scratch/cache env/bin/gele-ray sweep demo --executor ray "$@"
  env/bin/gele-ray report
  test -s results/studies/demo*/figures/cost.pdf
  if [ -n "${GELE_RAY_TEST_DATA:-}" ]; then
    cp "$GELE_RAY_TEST_DATA"/wild/banking77/{train,test}.csv .
    example=$(grep --max-count 1 '^gele-ray compare' "$root/README.md")
    GELE_RAY_CACHE=$scratch/features PATH=$scratch/env/bin:$PATH sh -c "$example" | tee printed
    grep --quiet "Use Blend" printed
  fi
  [[ $package == *.whl ]] && serves "$package"
  echo "Works when installed from $package"
done

if [ -n "${GELE_RAY_TEST_DATA:-}" ]; then  # an ONNX export, under the newest of its three packages
  GELE_RAY_CACHE=$scratch/features "$root/.venv/bin/gele-ray" export --study banking --model E5 --to model --onnx
  python3 -m venv --clear env
  env/bin/pip install --quiet --disable-pip-version-check onnxruntime tokenizers numpy
  cd model
  sed -n '/^```python/,/^```$/p' README.md | grep -v '^```' >snippet.py
  echo 'assert predict(["How do I change my PIN?"]) == ["change_pin"]' >>snippet.py
  ../env/bin/python snippet.py
  echo "The model card's code works"
fi
