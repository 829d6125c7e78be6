"""Every bound that the guest enforces."""

MIB = 2**20

# One file.read. As hex it equals the largest request body; larger files go through download.
MAX_READ_BYTES = 256 * MIB
# How long a read or write may wait on a FIFO or device that makes no progress.
STALL_SECONDS = 10.0
# File work up to this size takes less time than handing it to another thread.
QUICK_BYTES = 256 * 2**10

# Linux starts no process with a longer argument.
MAX_ARGUMENT_BYTES = 128 * 2**10 - 1

# Each output stream of process.exec; execd was seen to pass 20 MB. Past it the command is killed,
# and as much is returned as a background command keeps.
MAX_EXEC_OUTPUT_BYTES = 64 * MIB
# Each output stream of a background command, as in execd; the rest is counted and dropped.
MAX_COMMAND_OUTPUT_BYTES = 4 * MIB
# For this long after a background command has ended, its record waits for children that still hold its
# output, as in execd. A caller's own timeout cuts that down, but not below the second value.
LATE_OUTPUT_SECONDS = 5.0
LEAST_LATE_OUTPUT_SECONDS = 0.05
# process.get waits for a command until it is this old. The official client, told that one still runs, turns
# to its watch socket and can take 0.25 s to subscribe.
QUICK_COMMAND_SECONDS = 0.05
# Background command records. Finished ones leave oldest first when any of the three is passed.
MAX_COMMANDS = 4096
MAX_RETAINED_OUTPUT_BYTES = 256 * MIB
COMMAND_TTL_SECONDS = 3600.0
# Ids that are remembered as expired, so that a late retry does not run a command again.
MAX_EXPIRED_IDS = 65_536

# Output kept for one shell.run.
MAX_SHELL_OUTPUT_BYTES = 16 * MIB
# Each shell holds a terminal, of which the whole machine has 4,096 by default.
MAX_SHELLS = 256
# The official client polls a shell without pause.
SHELL_POLL_SECONDS = 0.05

# How long a freeze waits for processes to stop before it goes on anyway.
STOP_SECONDS = 2.0

# The names and paths in one search result. execd refuses 717,000 bytes of them and passes 9,000
# short entries; its exact budget is unknown, so this is about the most that fits both.
MAX_SEARCH_TEXT_BYTES = 700_000
# `?` and `*` in one pattern: execd refuses 235 as too large.
MAX_WILDCARDS = 234

# Four descriptors for each running command; the usual soft limit of 1,024 is too few.
OPEN_FILES = 32_768
# Threads kept for the next slow call.
MAX_IDLE_THREADS = 16
