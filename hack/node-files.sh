#!/usr/bin/env bash
# Unpacks what the emulated node of make e2e-node runs, from Debian's packages, and makes its initramfs. It installs
# nothing on this machine. Usage: hack/node-files.sh DIR
set -euo pipefail
for program in apt-get dpkg depmod modprobe cpio; do
  command -v $program >/dev/null || { echo "$program is not on PATH; make e2e-node needs Debian, with kmod and cpio" >&2 && exit 1; }
done
mkdir -p "$(dirname "$1")"
work=$(mktemp -d "$1.XXXXXX")
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"
cd "$work"

kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2; exit}')
apt-get -qq -o APT::Sandbox::User=root download "$kernel" containerd runc containernetworking-plugins busybox-static docker-registry
mkdir -p out/files initramfs/{bin,modules}
for package in *.deb; do dpkg -x "$package" out/files; done
release=${kernel#linux-image-}
depmod -b out/files "$release"
mv out/files/boot/vmlinuz-* out/vmlinuz

# The initramfs holds only what it takes to mount the rest over 9p. Modules are numbered in the order of loading.
cp out/files/bin/busybox initramfs/bin/
modprobe --dirname out/files --set-version "$release" --all --show-depends virtio_pci 9pnet_virtio 9p |
  awk '$1 == "insmod" && !seen[$2]++ {printf "%s initramfs/modules/%02d.ko\n", $2, ++n}' | xargs -n 2 cp
cp "$OLDPWD/test/node/guest/init" initramfs/init
(cd initramfs && find . | cpio --quiet --create --format=newc) >out/initramfs
rm -rf "$1"
mv out "$1"
