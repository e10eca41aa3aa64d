"""Usage: timed.py OUTPUT COMMAND...; prints the command's exit status, seconds and peak memory in MiB.

The kernel counts a parent's memory as the least of its child's, so the parent has to be this small process.
"""

import os
import sys
import time

if __name__ == "__main__":
    output, *command = sys.argv[1:]
    file = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    start = time.monotonic()
    redirections = [(os.POSIX_SPAWN_DUP2, file, stream) for stream in (1, 2)]
    _, status, usage = os.wait4(os.posix_spawn(command[0], command, os.environ, file_actions=redirections), 0)
    print(os.waitstatus_to_exitcode(status), time.monotonic() - start, usage.ru_maxrss / 1024)
