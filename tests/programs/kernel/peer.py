"""The far end of a TUN device, in a load's own network: it writes any packet, and reads the answers."""

import fcntl
import os
import socket
import struct
import subprocess

NEAR, FAR, BEYOND = "10.9.0.1", "10.9.0.2", "10.8.0.2"
NEAR6, FAR6, BEYOND6 = "fd09::1", "fd09::2", "fd08::2"
FIN, SYN, RESET, ACK = 1, 2, 4, 16
PORT = 7000


def configure(name: str, value: object) -> None:
    with open(f"/proc/sys/net/{name}", "w") as file:
        file.write(str(value))


def open_device(name: str, network: str, network6: str, mtu: int) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, 0x400454CA, struct.pack("16sH22x", name.encode(), 0x1001))
    steps = f"""link set {name} addrgenmode none multicast off mtu {mtu} up
        addr add {network}1/24 dev {name}
        addr add {network6}1/64 dev {name} nodad"""
    subprocess.run(["ip", "-batch", "-"], input=steps, text=True, check=True)
    return device


def checksum(data: bytes) -> bytes:
    total = int.from_bytes(data + bytes(len(data) % 2), "big") % 0xFFFF
    return (0xFFFF - (total or 0xFFFF)).to_bytes(2, "big")


def packed(*hosts: str) -> bytes:
    return b"".join(socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host) for host in hosts)


def ipv4(protocol: int, body: bytes, to: str = NEAR, fragment: int = 0, first: int = 0x45) -> bytes:
    header = struct.pack("!BBHHHBB", first, 0, 20 + len(body), 1, fragment, 64, protocol)
    return header + checksum(header + packed(FAR, to)) + packed(FAR, to) + body


def ipv6(protocol: int, body: bytes, to: str = NEAR6, hops: int = 64, source: str = FAR6) -> bytes:
    return struct.pack("!IHBB", 6 << 28, len(body), protocol, hops) + packed(source, to) + body


def summed(protocol: int, body: bytes, at: int, *hosts: str) -> bytes:
    pseudo = packed(*hosts) + struct.pack("!HH", protocol, len(body)) if hosts else b""
    return body[:at] + checksum(pseudo + body) + body[at + 2 :]


def icmp(kind: int, code: int = 0) -> bytes:
    return ipv4(1, summed(1, bytes([kind, code]) + bytes(6) + ipv4(253, bytes(8)), 2))


def icmp6(kind: int, code: int = 0) -> bytes:
    return ipv6(58, summed(58, bytes([kind, code]) + bytes(46), 2, FAR6, NEAR6))


def spoiled(packet: bytes, at: int = -1) -> bytes:
    changed = bytearray(packet)
    changed[at] ^= 1
    return bytes(changed)


class Peer:
    """Its sequence numbers count from its SYN, and those that it acknowledges from the host's."""

    def __init__(self) -> None:
        self.device = open_device("near", "10.9.0.", "fd09::", 1500)
        self.port = 8000
        self.first = 0

    def write(self, *packets: bytes) -> None:
        for packet in packets:
            os.write(self.device, packet)

    def segment(self, flags: int, sequence: int, acknowledged: int = 1, data: bytes = b"", window: int = 60000) -> bytes:
        options = b"\x02\x04\x03\xe8\x01\x01\x04\x02" if flags & SYN else b""  # 1,000 bytes a segment, and SACK
        return self.with_options(options, flags, sequence, acknowledged, data, window)

    def with_options(self, options: bytes, flags: int, sequence: int, acknowledged: int, data: bytes, window: int) -> bytes:
        acknowledgment = (self.first + acknowledged) % 2**32
        header = struct.pack("!HHIIBBHI", self.port, PORT, sequence, acknowledgment, 20 + len(options) << 2, flags, window, 0)
        return ipv4(6, summed(6, header + options + data, 16, FAR, NEAR))

    def sack(self, start: int, end: int) -> bytes:
        block = struct.pack("!II", (self.first + start) % 2**32, (self.first + end) % 2**32)
        return self.with_options(b"\x01\x01\x05\x0a" + block, ACK, 1, 1, b"", 60000)

    def read(self) -> bytes:
        """The next TCP header that is sent to this connection, and its data."""
        while True:
            packet = os.read(self.device, 65536)
            if packet[0] == 0x45 and packet[9] == 6 and int.from_bytes(packet[22:24], "big") == self.port:
                return packet[20:]

    def connect(self, listener: socket.socket, window: int = 60000) -> socket.socket:
        self.port += 1
        self.write(self.segment(SYN, 0))
        self.first = int.from_bytes(self.read()[4:8], "big")
        self.write(self.segment(ACK, 1, window=window))
        return listener.accept()[0]
