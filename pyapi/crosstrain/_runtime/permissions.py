"""Why Linux keeps this process from opening a device node, and what would let it."""

import grp
import os
import pwd
import stat
from pathlib import Path


def advice(node: Path, in_container: bool) -> str:
    status = node.stat()
    shift = 6 if status.st_uid == os.geteuid() else 3 if _holds(status.st_gid) else 0
    if status.st_mode >> shift & 0o6 == 0o6 or os.geteuid() == 0:
        return (
            f"this process may not open {node}, though its permissions allow it. A scheduler, a "
            "container or a security policy withholds it: ask for the GPU there, as with Slurm's "
            "`--gpus 1`, or Podman's `--security-opt=label=disable`."
        )
    refusal = f"this user may not open {node}"
    if status.st_mode & 0o060 != 0o060 or (status.st_gid == 0 and not in_container):
        return (
            f"{refusal} ({stat.filemode(status.st_mode)}), and no group may. Reinstall the "
            "driver's udev rules, or add one that gives it to the group 'render' with mode 0660."
        )
    if in_container:
        return (
            f"{refusal}, which belongs to group {status.st_gid}. Start the container with "
            f"`--group-add {status.st_gid}`, or under Podman, `--group-add keep-groups`."
        )
    try:
        group = grp.getgrgid(status.st_gid)
        is_member = pwd.getpwuid(os.geteuid()).pw_name in group.gr_mem
    except KeyError:
        return f"{refusal}. Ask an administrator for membership of group {status.st_gid}."
    if is_member:
        return f"{refusal} yet, having joined the group '{group.gr_name}' since. Log in again."
    return (
        f"{refusal}, which belongs to the group '{group.gr_name}'. Run "
        f"`sudo usermod -aG {group.gr_name} $USER`, and log in again."
    )


def _holds(group: int) -> bool:
    return group == os.getegid() or group in os.getgroups()
