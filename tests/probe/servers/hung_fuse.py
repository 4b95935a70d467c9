"""Usage: hung_fuse.py DIR COMMAND...

Runs COMMAND with a FUSE file system on DIR whose daemon has hung. It takes each request and never
answers, after which even KILL does not end the caller. Only what the kernel caches still works.
"""

import os
import struct
import subprocess
import sys
import threading

GETATTR, INIT = 3, 26
AN_HOUR = 3600


def serve(device):
    while True:
        try:
            request = os.read(device, 1 << 20)
        except OSError:
            return
        _, operation, number = struct.unpack_from("IIQ", request)
        if operation == INIT:
            reply = struct.pack("IIIIHHI", 7, 22, 0, 0, 0, 0, 4096)
        elif operation == GETATTR:
            reply = struct.pack("Q8xQ52xII20x", AN_HOUR, 1, 0o40755, 2)
        else:
            continue
        os.write(device, struct.pack("IiQ", 16 + len(reply), 0, number) + reply)


device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
subprocess.run(["mount", "-i", "-t", "fuse", "-o", options, "hung", sys.argv[1]],
               pass_fds=[device], check=True)
threading.Thread(target=serve, args=[device], daemon=True).start()
sys.exit(subprocess.run(sys.argv[2:]).returncode)
