#!/bin/bash
# Builds Debian 12 with voicegate's dependencies in /opt/voicegate, as FOLDER/{disk,vmlinuz,initrd.img}.
# Usage, as root: build_image.sh FOLDER [MIRROR]. The mirror defaults to the one that this machine's apt uses.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
folder=$(realpath -m "$1")
mirror=${2:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sort -u | head -1)}
root=$folder/root
packages=systemd-sysv,udev,dbus,kmod,sudo,tzdata,linux-image-amd64,tiny-initramfs,linux-headers-amd64,make
packages+=,python3-venv,libportaudio2,alsa-utils,mosquitto,mosquitto-clients

mkdir -p "$folder"
[ -d "$root" ] || mmdebstrap --variant=minbase --include="$packages" --dpkgopt=force-unsafe-io \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' bookworm "$root" "$mirror"
kernel=$(ls "$root/lib/modules")

mkdir -p "$root/src/board"
cp "$here/relay_board.c" "$root/src/board"
echo 'obj-m := relay_board.o' >"$root/src/board/Kbuild"
chroot "$root" make -s -C "/lib/modules/$kernel/build" M=/src/board modules
cp "$root/src/board/relay_board.ko" "$root/lib/modules/$kernel/"
chroot "$root" depmod "$kernel"
printf '%s\n' snd-aloop relay_board >"$root/etc/modules-load.d/parts.conf"

# The guest has no network, so pip works from wheels, and the slow part of its work is done here.
python3 -m pip download --quiet --dest "$root/src/wheels" --python-version 3.11 --only-binary :all: \
    hatchling "$here/../..[relay,reader,report,mqtt]"
chroot "$root" python3 -m venv /opt/voicegate
chroot "$root" env -i sh -c '/opt/voicegate/bin/pip install --quiet --no-index --no-deps /src/wheels/*.whl'
rm -r "$root/src/wheels"

cat >"$root/etc/systemd/system/trial.service" <<'UNIT'
[Unit]
After=multi-user.target
SuccessAction=reboot
FailureAction=poweroff

[Service]
Type=oneshot
ExecStart=/bin/sh -c 'mount -o ro /dev/vdb /mnt && exec /bin/sh /mnt/start'
StandardOutput=tty
TTYPath=/dev/ttyS0
UNIT
systemctl --root="$root" --quiet add-wants graphical.target trial.service
systemctl --root="$root" --quiet mask serial-getty@ttyS0.service getty@tty1.service
echo door >"$root/etc/hostname"
echo '127.0.0.1 localhost door' >"$root/etc/hosts"
echo '/dev/vda / ext4 defaults 0 0' >"$root/etc/fstab"

chroot "$root" mktirfs -o /boot/tiny.img -m no -M no --include-modules=virtio_pci,virtio_blk,crc32c_generic,ext4 "$kernel"
cp "$root/boot/vmlinuz-$kernel" "$folder/vmlinuz"
cp "$root/boot/tiny.img" "$folder/initrd.img"
mke2fs -q -F -t ext4 -d "$root" "$folder/disk.partial" 4G
mv "$folder/disk.partial" "$folder/disk"
