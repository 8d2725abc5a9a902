"""Separate hosts on one machine: each has its own network, name and disk, on a private switch.

Every namespace belongs to a process and ends with it, so the machine's own network is untouched.
"""

import ctypes
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

SUBNET = "192.0.2"


class Host:
    """`disk` is a folder that it sees empty, and as its home; `files` shows what it puts there."""

    def __init__(self, processes, name, address, disk):
        self.processes, self.name, self.address, self.disk = processes, name, address, disk
        script = 'hostname "$0" && mount -t tmpfs tmpfs "$1" && echo ready && exec sleep 3600'
        holder = processes.program(
            "unshare", "--net", "--mount", "--uts", "sh", "-c", script, name, disk
        )
        holder.says("ready")
        self.pid, self.files = holder.pid, Path(f"/proc/{holder.pid}/root{disk}")
        self._enter = ["nsenter", f"--target={self.pid}", "--net", "--mount", "--uts"]
        self.ip("link set lo up")

    def ip(self, *commands):
        script = "\n".join(commands).encode()
        subprocess.run([*self._enter, "ip", "-batch", "-"], input=script, check=True)

    def program(self, *command, **environment):
        """Its only AWS_* variables are those given."""
        unset = [
            f"--unset={n}" for n in os.environ if n.startswith("AWS_") and n not in environment
        ]
        there = [*self._enter, "env", f"--chdir={self.disk}", *unset]
        return self.processes.program(
            *there, *command, HOME=self.disk, TMPDIR=self.disk, **environment
        )

    def listen(self):
        """A socket at this host's address, which the caller can serve."""

        def enter_and_listen():
            with Path(f"/proc/{self.pid}/ns/net").open() as namespace:
                if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                    raise OSError(ctypes.get_errno(), "cannot enter the host's network")
            return socket.create_server((self.address, 0))

        with ThreadPoolExecutor(1) as thread:  # which takes its namespace to its end
            return thread.submit(enter_and_listen).result()


class Switch(Host):
    def __init__(self, processes, disk):
        super().__init__(processes, "switch", f"{SUBNET}.1", disk)
        self._numbers = count(2)
        self.ip("link add name switch up type bridge", f"address add {self.address}/24 dev switch")

    def add_host(self, name):
        host = Host(self.processes, name, f"{SUBNET}.{next(self._numbers)}", self.disk)
        self.ip(f"link add name {name} up master switch type veth peer name eth0 netns {host.pid}")
        host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 up")
        return host

    def cut_off(self, host):
        """Its packets vanish, and neither end is told."""
        self.ip(f"link set {host.name} nomaster")

    def reconnect(self, host):
        self.ip(f"link set {host.name} master switch")
