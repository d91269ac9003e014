"""This script boots Debian 12 in QEMU, with no network, and follows docs/install.md there.

Run as root, from the checkout:  python -m scripts.try_install FOLDER [--mirror URL]
It needs an x86-64 Debian with qemu-system-x86 and mmdebstrap, and the `test` extra. FOLDER keeps the image,
which is built again when the dependencies change.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from scripts.try_install.visitor import write_speech

HERE = Path(__file__).parent
PROJECT = HERE.parent.parent
PASSED = "ALL STEPS PASSED"
"""`steps.py` prints this line in the guest if no step failed."""


def build_image(folder: Path, mirror: str | None) -> None:
    """Builds the guest's disk, unless `folder` has one that was built for the same dependencies and GPIO module."""
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = [project["optional-dependencies"][name] for name in ("relay", "reader", "report", "mqtt")]
    wanted = json.dumps([project["dependencies"], extras, (HERE / "relay_board.c").read_text()])
    stamp = folder / "built-for"
    if not stamp.exists() or stamp.read_text() != wanted:
        subprocess.run([HERE / "build_image.sh", folder, *filter(None, [mirror])], check=True)
        stamp.write_text(wanted)


def install_package_into(root: Path, destination: Path) -> None:
    """Builds a wheel and installs it into `destination`, from where the guest copies it.

    The guest's own pip does this in a chroot, because it is about fifty times slower under emulation.
    """
    with tempfile.TemporaryDirectory(dir=root / "src") as outside:
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", outside, PROJECT]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        inside = Path("/src") / Path(outside).name
        wheel = inside / next(Path(outside).glob("*.whl")).name
        pip = ["/opt/voicegate/bin/pip", "install", "--quiet", "--no-index", "--no-warn-script-location"]
        wanted = ["--root", inside / "package", f"{wheel}[relay,reader,report,mqtt]"]
        subprocess.run(["chroot", root, "env", "-i", *pip, *wanted], check=True)
        shutil.move(Path(outside) / "package", destination)


def make_files_disk(folder: Path, stage: Path) -> Path:
    """Makes the guest's second disk, which holds the package, the steps, docs/install.md and the visitor's speech."""
    files = stage / "files"
    files.mkdir()
    install_package_into(folder / "root", files / "package")
    for path in (HERE / "guest.py", HERE / "steps.py", PROJECT / "docs/install.md"):
        shutil.copy(path, files)
    write_speech(files)
    (files / "start").write_text("exec /opt/voicegate/bin/python -u /mnt/steps.py")
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", files, stage / "disk", "100M"], check=True)
    return stage / "disk"


def boot(folder: Path, files: Path) -> bool:
    """Runs the guest until it powers off, shows its console, and returns whether all steps passed."""
    # With -icount the guest's clock counts its instructions, a billion to the second. So it keeps up with its sound
    # card however slow or busy this machine is.
    # AVX2 is off, because numpy crashes in QEMU 7.2's emulation of it.
    machine = "-accel tcg -cpu max,-la57,-avx2 -icount shift=0 -m 1024 -nic none -display none -serial stdio"
    kernel = "mitigations=off cgroup_disable=memory"  # Raspberry Pi OS has no memory controller either.
    command = [
        *("qemu-system-x86_64", *machine.split(), "-kernel", folder / "vmlinuz", "-initrd", folder / "initrd.img"),
        *("-append", f"root=/dev/vda rw console=ttyS0 quiet systemd.show_status=0 {kernel}"),
        *("-drive", f"file={folder / 'disk'},format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={files},format=raw,if=virtio,readonly=on"),
    ]
    passed = False
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace") as qemu:
        for line in qemu.stdout or ():
            print(line, end="", flush=True)
            passed |= line.strip() == PASSED
            if "Kernel panic" in line:
                qemu.kill()
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mirror", help="Debian's mirror; by default, the one that this machine's apt uses")
    options = parser.parse_args()
    build_image(options.folder, options.mirror)
    with tempfile.TemporaryDirectory() as stage:
        sys.exit(not boot(options.folder, make_files_disk(options.folder, Path(stage))))


main()
