"""The sysinfo, vminfo and fsinfo providers, and what is said of probes and members that Linux lacks."""

import sys

from support.actor import require_disk
from support.harness import SONDE, run, sonde
from support.load import totals, trace_load

# The load also reads its cue, and writes its answer.
NOISE = 40


def test_calls_and_bytes():
    seen = totals(
        "sysinfo:::readch, sysinfo:::writech, sysinfo:::sysread, sysinfo:::syswrite, sysinfo:::sysfork,"
        "sysinfo:::sysvfork, sysinfo:::nthreads, sysinfo:::namei, sysinfo:::sema, sysinfo:::msg, sysinfo:::pswitch",
        """
        zero = os.open("/dev/zero", os.O_RDWR)
        for _ in range(100): os.read(zero, 3000); os.write(zero, bytes(5000)); time.sleep(0.0005)
        if not os.fork(): os._exit(0)
        os.posix_spawn("/bin/true", ["true"], {})
        threading.Thread().start()
        libc.semop(-1, 0, 0); libc.msgsnd(-1, 0, 0, 0)""",
    )
    assert seen.pop("pswitch") >= 50
    for name, least in {"readch": 300_000, "writech": 500_000, "sysread": 100, "syswrite": 100}.items():
        assert 0 <= seen.pop(name) - least < NOISE, name
    assert seen == {"sysfork": 1, "sysvfork": 1, "nthreads": 3, "namei": 1, "sema": 1, "msg": 1}


def test_faults():
    seen = totals(
        "vminfo:::as_fault, vminfo:::zfod, vminfo:::cow_fault, vminfo:::prot_fault, sysinfo:::trap",
        """
        for page in range(1000): fresh[page * 4096] = 1
        for page in range(300): private[page * 4096] = private[page * 4096]""",
        """
        fresh = mmap.mmap(-1, 1000 * 4096, mmap.MAP_PRIVATE); fresh.madvise(mmap.MADV_NOHUGEPAGE)
        file = os.memfd_create(""); os.write(file, bytes(300 * 4096))
        private = mmap.mmap(file, 0, mmap.MAP_PRIVATE); private[:]""",
    )
    for name, least in {"zfod": 1000, "cow_fault": 300, "prot_fault": 300, "as_fault": 1300, "trap": 1300}.items():
        assert 0 <= seen[name] - least < NOISE, seen


def test_paging(tmp_path):
    require_disk(tmp_path)
    seen = totals(
        "vminfo:::fs*, vminfo:::pgpg*, vminfo:::execpgin, vminfo:::maj_fault, sysinfo:::ph*",
        f"""
        file = os.open("{tmp_path}/data", os.O_RDWR | os.O_CREAT, 0o600)
        os.write(file, bytes(16 * 4096)); os.fsync(file); os.posix_fadvise(file, 0, 0, os.POSIX_FADV_DONTNEED)
        direct = os.open("{tmp_path}/data", os.O_RDWR | os.O_DIRECT)
        buffer = mmap.mmap(-1, 4096); os.readv(direct, [buffer]); os.write(direct, buffer)
        pages = mmap.mmap(file, 0); pages.madvise(mmap.MADV_RANDOM)
        for page in range(5): pages[page * 4096]""",
    )
    assert seen.pop("pgpgin") == 5 + seen.pop("execpgin", 0)  # some of Python may not be in memory
    assert 5 <= seen.pop("maj_fault") < 10
    assert seen == {"fspgout": 16, "pgpgout": 16, "fspgin": 5, "phread": 1, "phwrite": 1}


def test_io_names_the_file_of_direct_io_and_of_write_back(tmp_path):
    require_disk(tmp_path)
    lines = trace_load(
        f"""io:::done /args[2]->fi_dirname == "{tmp_path}"/ {{
            @[args[2]->fi_name, args[0]->b_flags & B_PHYS ? "physical" : "paged"] = sum(args[0]->b_bcount); }}
        END {{ printa("%s %s %@d\\n", @); }}""",
        f"""
        direct = os.open("{tmp_path}/direct", os.O_RDWR | os.O_CREAT | os.O_DIRECT)
        buffer = mmap.mmap(-1, 4 << 20); os.write(direct, buffer); os.preadv(direct, [mmap.mmap(-1, 4096)], 0)
        cached = os.open("{tmp_path}/cached", os.O_RDWR | os.O_CREAT)
        os.write(cached, bytes(6 << 20)); libc.syncfs(cached)""",
    )
    assert sorted(lines) == [f"cached paged {6 << 20}", f"direct physical {(4 << 20) + 4096}"]


def test_file_operations(tmp_path):
    lines = trace_load(
        f"""fsinfo::: /pid == LOAD && args[0]->fi_dirname == "{tmp_path}" && probename != "lookup" && probename != "putpage"/ {{
            printf("%s %s %d\\n", probename, args[0]->fi_name, arg1); }}""",
        """
        f = os.open("a", os.O_RDWR | os.O_CREAT); os.write(f, bytes(100)); os.lseek(f, 40, 0); os.read(f, 500)
        os.fstat(f); os.fchmod(f, 0o600); os.fsync(f); fcntl.lockf(f, fcntl.LOCK_SH); fcntl.fcntl(f, fcntl.F_SETFL, 0)
        libc.mmap(0, 100, 1, 1, f, 0); os.posix_fallocate(f, 0, 100); libc.ioctl(f, 0); os.close(f)
        os.access("a", 0); os.link("a", "b"); os.symlink("a", "c"); os.readlink("c"); os.rename("b", "d")
        os.unlink("d"); os.mkdir("e"); os.rmdir("e")""",
        f'os.chdir("{tmp_path}")',
    )
    on_a = "seek getattr setattr fsync frlock setfl map addmap space ioctl close access open create"
    others = "write a 100,read a 60,link b 0,symlink c 0,readlink c 0,rename b 0,remove d 0,mkdir e 0,rmdir e 0"
    assert sorted(lines) == sorted([f"{name} a 0" for name in on_a.split()] + others.split(","))


def test_names_attributes_and_pages_of_files(tmp_path):
    require_disk(tmp_path)
    lines = trace_load(
        f"""fsinfo:::lookup, fsinfo:::readdir, fsinfo:::*secattr, fsinfo:::*page, fsinfo:::???map
            /pid == LOAD && args[0]->fi_dirname == "{tmp_path}"/ {{ printf("%s %s\\n", probename, args[0]->fi_name); }}""",
        """
        libc.syscall(217, folder, ctypes.create_string_buffer(999), 999); os.access("none", 0)
        libc.fsetxattr(file, b"user.a", b"", 0, 0); libc.getxattr(b"a", b"user.a", 0, 0)
        libc.mmap(0, 0, 1, 1, file, 0)
        pages = mmap.mmap(file, 0); pages[0]; pages.close(); os.pwrite(file, b"x", 0); os.fsync(file)""",
        f"""
        os.chdir("{tmp_path}"); os.mkdir("d"); folder = os.open("d", 0)
        file = os.open("a", os.O_RDWR | os.O_CREAT); os.write(file, b"x"); os.fsync(file)""",
    )
    assert lines == ["readdir d", "lookup none", *(f"{name} a" for name in "setsecattr getsecattr addmap getpage delmap putpage".split())]


def test_what_linux_lacks_gets_a_notice():
    told = sonde("-qn", """vminfo:::swapin, sysinfo:::ufs*, syscall::*read*nocancel:entry {}
        BEGIN { trace(curlwpsinfo->pr_stype); exit(0); }""").stderr
    for words in "swapin will never fire", "ufsiget will never", "read_nocancel:entry will never", "pr_stype will always":
        assert words in told


def test_an_event_that_is_only_out_of_sight_is_refused():
    assert "no way to see it" in sonde("-n", "lockstat:::spin-acquire", status=1).stderr


def test_as_dtrace_open_and_stat_fire_for_what_glibc_calls(tmp_path):
    (tmp_path / "dtrace").symlink_to(SONDE)
    script = """syscall::open:entry, syscall::stat:entry, syscall::lstat:entry /pid == $target/ { self->path = arg0; }
        syscall::open:return, syscall::stat:return, syscall::lstat:return /self->path && copyinstr(self->path) == "/none"/ {
            printf("%s %d,", probefunc, errno); }"""
    (tmp_path / "load.py").write_text("from ctypes import *\nc = CDLL(None)\nfor f in c.open, c.stat, c.lstat: f(b'/none', 0)")
    command = f"{sys.executable} -S {tmp_path}/load.py"
    assert run(tmp_path / "dtrace", "-qn", script, "-c", command).stdout.strip() == "open 2,stat 2,lstat 2,"
