#!/bin/sh
# Usage: setup.sh FOLDER PYTHON
#
# Unpacks an emulator, a C compiler for AArch64, and Debian's Python for it with our dependencies,
# all into FOLDER. It needs Debian's apt, but not root, and installs nothing on the system.
# FOLDER/bin then has `python`, `cc`, and `emulate`, which runs an AArch64 program.
set -eu
mkdir -p "$1/bin"
folder=$(cd "$1" && pwd) python=$2

# Usage: unpack ARCHITECTURE INTO PACKAGE...
unpack() {
    architecture=$1 into=$2 state=$folder/apt/$1
    shift 2
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    # With an empty list of what is installed, apt fetches every dependency.
    : >"$state/status"
    apt() {
        apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
            -o Dir::State::lists="$state/lists" -o Dir::State::status="$state/status" \
            -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1 \
            -c "$folder/apt/no-hooks.conf" "$@"
    }
    apt update
    apt install --download-only --no-install-recommends "$@" >/dev/null
    for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$into"; done
}

rm -rf "$folder/apt" "$folder/host" "$folder/arm" "$folder/packages"
mkdir "$folder/apt"
# The system's hooks would refresh or clean its own caches.
printf '#clear APT::Update;\n' >"$folder/apt/no-hooks.conf"
unpack "$(dpkg --print-architecture)" "$folder/host" \
    qemu-user-static gcc-aarch64-linux-gnu libc6-dev-arm64-cross
unpack arm64 "$folder/arm" python3 libstdc++6 libgomp1
rm -r "$folder/apt"
# Newer releases keep everything under /usr, and the loader is still looked for in /lib.
[ -e "$folder/arm/lib" ] || ln -s usr/lib "$folder/arm/lib"

version=$(readlink "$folder/arm/usr/bin/python3" | sed 's/python//')
requirements=$("$python" -c '
import tomllib
print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"])')
"$python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
    --target "$folder/packages" --python-version "$version" --only-binary :all: \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 $requirements hypothesis mpmath pytest pytest-xdist

# Usage: script NAME COMMAND
script() {
    printf '#!/bin/sh\nexec %s "$@"\n' "$2" >"$folder/bin/$1"
    chmod +x "$folder/bin/$1"
}

# Only the compiler's own libraries may come from the folder: its libc would not suit our loader.
mkdir "$folder/host/own"
find "$folder/host/usr/lib" -name 'libisl*' -o -name 'libmpc*' -o -name 'libmpfr*' \
    -o -name 'libgmp*' -o -name 'libjansson*' -o -name 'libsframe*' -o -name 'lib*-arm64.so*' |
    while read -r library; do ln -s "$library" "$folder/host/own"; done
script cc "env LD_LIBRARY_PATH='$folder/host/own' \
'$folder/host/usr/bin/aarch64-linux-gnu-gcc' --sysroot='$folder/host'"
# Graviton 2's core. The emulator's default has SVE, which it runs very slowly.
script emulate "'$folder/host/usr/bin/qemu-aarch64-static' -cpu neoverse-n1 -L '$folder/arm'"
# Python takes this script for its executable, so its subprocesses are emulated too.
script python "env PYTHONHOME='$folder/arm/usr' PYTHONPATH='$folder/packages':\"\${PYTHONPATH:-.}\" \
'$folder/bin/emulate' -0 '$folder/bin/python' '$folder/arm/usr/bin/python3'"
