#!/usr/bin/env bash
# Cross-compiles the package for AArch64 into build/aarch64, and writes build/aarch64/python, which runs
# Debian's arm64 Python on it under qemu. Needs Debian, g++-aarch64-linux-gnu and qemu-user, but not root.
set -euo pipefail
work=$PWD/build/aarch64
root=$work/root
# Cython runs on the host, in a Python of the same version as the target's.
host=/usr/bin/python3
version=$($host -c 'import sysconfig; print(sysconfig.get_python_version())')

if [ ! -e "$work/unpacked" ]; then
  mkdir -p "$work"/apt/{lists,archives}/partial "$root"
  touch "$work/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
       -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status" -o "Dir::Cache=$work/apt")
  "${apt[@]}" update
  "${apt[@]}" install --download-only --no-install-recommends "python$version" "libpython$version-dev" libstdc++6
  for package in "$work"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  python -m pip install --quiet --upgrade --target "$work/dependencies" --only-binary :all: \
    --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    numpy ml_dtypes tqdm pytest hypothesis
  touch "$work/unpacked"
fi

rm -rf "$work/site"
CXX=aarch64-linux-gnu-g++ CXXFLAGS="-idirafter $root/usr/include" DTYPES_CUDA=off \
  python -m pip --python $host install --quiet --no-deps --target "$work/site" -Cbuild-dir="$work/cmake" \
  -Ccmake.define.CMAKE_SYSTEM_NAME=Linux -Ccmake.define.CMAKE_SYSTEM_PROCESSOR=aarch64 \
  -Ccmake.define.Python_INCLUDE_DIR="$root/usr/include/python$version" .

# -0 makes this script sys.executable, so that the tests' own subprocesses are emulated too.
cat > "$work/python" <<END
#!/bin/sh
export PYTHONHOME="$root/usr" PYTHONSAFEPATH=1 PYTHONPATH="$work/site:$work/dependencies\${PYTHONPATH:+:\$PYTHONPATH}"
exec qemu-aarch64 -cpu neoverse-n1 -L "$root" -0 "$work/python" "$root/usr/bin/python$version" "\$@"
END
chmod +x "$work/python"
