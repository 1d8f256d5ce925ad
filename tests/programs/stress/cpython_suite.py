"""
Runs every Nth of CPython's own tests of signals, sockets, subprocesses and threads, in a seeded
order, and prints the name of each. A failure goes to stderr and into the exit status.

usage: cpython_suite.py SEED FIRST N
"""

import ctypes
import fcntl
import random
import re
import signal
import socket
import struct
import sys
import unittest
from collections.abc import Iterator

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS = 0x8914
IFF_UP = 1
MODULES = [f"test.test_{name}" for name in ("signal", "socket", "subprocess", "threading")]
# These look up hosts, or use protocols that a kernel may lack or a network namespace not confine.
NOT_LOOPBACK = r"GeneralModuleTests|CAN|ISOTP|J1939|RDS|QIPCRTR|VSOCK|Bluetooth|TIPC|SCTP|CryptoAPI|UDPLITE"


def keep_to_loopback() -> None:
    if ctypes.CDLL(None).unshare(CLONE_NEWNET) != 0:
        sys.exit("can't have a network namespace")
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


class NamingResult(unittest.TextTestResult):
    def startTest(self, test: unittest.TestCase) -> None:
        print(test.id(), flush=True)
        super().startTest(test)


def main() -> None:
    seed, first, step = sys.argv[1:]
    keep_to_loopback()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    support = __import__("test.support").support
    support.use_resources = []
    support.verbose = 0  # or tests print times
    tests = flatten(unittest.defaultTestLoader.loadTestsFromNames(MODULES))
    chosen = [test for test in tests if not re.search(NOT_LOOPBACK, test.id())]
    random.Random(seed).shuffle(chosen)
    runner = unittest.TextTestRunner(verbosity=0, resultclass=NamingResult)
    result = runner.run(unittest.TestSuite(chosen[int(first) :: int(step)]))
    print(result.testsRun, "run,", len(result.skipped), "skipped")
    sys.exit(not result.wasSuccessful())


if __name__ == "__main__":
    main()
