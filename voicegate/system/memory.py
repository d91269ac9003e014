"""This module keeps a process's memory, and so its audio, off the disk, and tells whether another process does."""

import contextlib
import ctypes
import re
import resource
from pathlib import Path

ROOT = Path("/")
# These values are those of <sys/mman.h> on x86 and ARM. MCL_ONFAULT locks a page only when it is first used.
_MCL_CURRENT, _MCL_FUTURE, _MCL_ONFAULT = 1, 2, 4


def keep_memory_off_disk() -> bool:
    """Turns core dumps off, and locks all present and future memory against swap. Returns whether it is locked.

    It locks only where no limit applies, since a locked process that reaches its limit can allocate nothing more.
    """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    soft, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if soft == resource.RLIM_INFINITY:
        return _lock_all()
    # With a limit of zero, the kernel grants the lock only to a process that is exempt from limits, such as root's.
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, hard))
    try:
        return _lock_all()
    finally:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (soft, hard))


def _lock_all() -> bool:
    return bool(ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_FUTURE | _MCL_ONFAULT) == 0)


def has_swap() -> bool:
    """Whether any swap is in use. zram counts too, since it can write back to a disk."""
    swaps = ROOT / "proc/swaps"
    return swaps.exists() and len(swaps.read_text().splitlines()) > 1


def is_locked(process: int) -> bool:
    """Whether the process has locked all of its memory, and not only a buffer, as sound libraries do."""
    status = (ROOT / f"proc/{process}/status").read_text("latin-1")
    sizes = {name: int(size) for name, size in re.findall(r"(?m)^(Vm\w+):\s+(\d+)", status)}
    return "VmLck" in sizes and sizes["VmLck"] >= sizes["VmData"] + sizes["VmStk"]


def cgroup_forbids_swap(process: int) -> bool:
    """Whether MemorySwapMax=0 is in force. Without the memory controller, systemd accepts it and does nothing."""
    group = re.search(r"(?m)^0::/(.*)", (ROOT / f"proc/{process}/cgroup").read_text())
    limit = ROOT / "sys/fs/cgroup" / group[1] / "memory.swap.max" if group else None
    return bool(limit and limit.exists() and limit.read_text().strip() == "0")
