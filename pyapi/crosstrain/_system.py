"""What differs between Linux and Windows. It imports only the standard library."""

import contextlib
import mmap
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NoReturn

WINDOWS = sys.platform == "win32"
LIBRARY_SUFFIX = ".dll" if WINDOWS else ".so"
BROKEN_PIPE_STATUS = 128 + 13  # as a shell reports SIGPIPE

if sys.platform == "win32":
    import ctypes
    import msvcrt
    import subprocess
    import winreg

    HANGUP = signal.SIGBREAK  # Ctrl-Break, or the console's window closing

    _kernel = ctypes.WinDLL("kernel32")
    _kernel.GetModuleHandleW.restype = ctypes.c_void_p
    _CONTROL_C_EXIT = 0xC000013A

    def after_fork(action: Callable[[], object]) -> None:
        """Windows has no fork."""

    def usable_cores() -> set[int]:
        count, own, every = os.cpu_count() or 1, ctypes.c_uint64(), ctypes.c_uint64()
        _kernel.GetProcessAffinityMask(ctypes.c_void_p(-1), ctypes.byref(own), ctypes.byref(every))
        # A mask covers one group of 64 cores, so it counts only where someone has narrowed it.
        return {i for i in range(count) if own.value in (0, every.value) or own.value >> i & 1}

    def physical_memory() -> int:
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which opens with its size
        _kernel.GlobalMemoryStatusEx(status)
        return status[1]

    def kernel_release() -> str:
        return str(sys.getwindowsversion().build)

    def drop_pages(mapping: mmap.mmap, start: int, size: int) -> None:
        """Windows trims a process's share of a mapped file by itself."""

    def lock_file(descriptor: int) -> None:
        # A lock here bars reading and writing too, so it goes on a byte far beyond the end.
        position = os.lseek(descriptor, 0, os.SEEK_CUR)
        os.lseek(descriptor, 1 << 40, os.SEEK_SET)
        try:
            msvcrt.locking(descriptor, msvcrt.LK_LOCK, 1)
        finally:
            os.lseek(descriptor, position, os.SEEK_SET)

    def become(command: Sequence[str]) -> NoReturn:
        signal.signal(signal.SIGINT, lambda *_: None)  # the console tells the child as well
        sys.exit(subprocess.call(command))

    def crash_quietly() -> None:
        _kernel.SetErrorMode(0x8003)  # no dialog, which would wait for a click

    def crashed(status: int) -> bool:
        return status >= 0xC0000000

    def describe_exit(status: int) -> str:
        names = {0xC0000005: "Access violation", 0xC0000409: "Aborted", 3: "Aborted"}
        return names.get(status, f"exit status {status:#x}")

    def was_stopped(status: int) -> bool:
        return status in (_CONTROL_C_EXIT, 1)  # taskkill gives 1

    def system_folder() -> Path:
        path = ctypes.create_unicode_buffer(32768)
        _kernel.GetSystemDirectoryW(path, len(path))
        return Path(path.value)

    def loaded_library(name: str) -> str | None:
        handle, path = _kernel.GetModuleHandleW(name), ctypes.create_unicode_buffer(32768)
        found = handle and _kernel.GetModuleFileNameW(ctypes.c_void_p(handle), path, len(path))
        return path.value if found else None

    def display_adapters() -> list[str]:
        manager, size = ctypes.WinDLL("cfgmgr32"), ctypes.c_ulong()
        displays, present_of_class = "{4d36e968-e325-11ce-bfc1-08002be10318}", 0x300
        manager.CM_Get_Device_ID_List_SizeW(ctypes.byref(size), displays, present_of_class)
        names = ctypes.create_unicode_buffer(size.value + 2)
        manager.CM_Get_Device_ID_ListW(displays, names, len(names), present_of_class)
        return [name for name in names[:].split("\0") if name]

    def control_setting(key: str, name: str) -> int | None:
        path = rf"SYSTEM\CurrentControlSet\Control\{key}"
        with (
            contextlib.suppress(OSError, ValueError, TypeError),
            winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, path) as opened,
        ):
            return int(winreg.QueryValueEx(opened, name)[0])
        return None

else:
    import fcntl
    import resource

    HANGUP = signal.SIGHUP

    def after_fork(action: Callable[[], object]) -> None:
        os.register_at_fork(after_in_child=action)

    def usable_cores() -> set[int]:
        if hasattr(os, "sched_getaffinity"):
            return os.sched_getaffinity(0)
        return set(range(os.cpu_count() or 1))

    def physical_memory() -> int:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")

    def kernel_release() -> str:
        return os.uname().release

    def drop_pages(mapping: mmap.mmap, start: int, size: int) -> None:
        mapping.madvise(mmap.MADV_DONTNEED, start, size)

    def lock_file(descriptor: int) -> None:
        """Wait for other lockers of the file. The lock lasts until it is closed."""
        fcntl.flock(descriptor, fcntl.LOCK_EX)

    def become(command: Sequence[str]) -> NoReturn:
        os.execv(command[0], list(command))

    def crash_quietly() -> None:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    def crashed(status: int) -> bool:
        return status < 0

    def describe_exit(status: int) -> str:
        return signal.strsignal(-status) or "" if status < 0 else f"exit status {status}"

    def was_stopped(status: int) -> bool:
        """From outside, as when a scheduler ends a job."""
        return -status in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT)

    # What only Windows has.

    def system_folder() -> Path:
        return Path("/usr/lib")

    def loaded_library(name: str) -> str | None:
        return None

    def display_adapters() -> list[str]:
        """Instance names, as in PCI\\VEN_10DE&DEV_1C82&..."""
        return []

    def control_setting(key: str, name: str) -> int | None:
        """A number in the registry."""
        return None


def replace(source: Path, target: Path) -> None:
    """Windows refuses while a program has either file open, as virus scanners briefly do."""
    for wait in (0.05, 0.2, 0.75, 2.0) if WINDOWS else ():
        with contextlib.suppress(PermissionError):
            return os.replace(source, target)
        time.sleep(wait)
    return os.replace(source, target)
