"""This package tries the install by following docs/install.md in QEMU, under a real systemd.

`__main__` and `visitor` run on the host. `steps` and `guest` are copied into the virtual machine and run there.
"""
