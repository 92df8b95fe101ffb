//! Calls on files, folders and descriptors.

use std::mem::offset_of;

use super::arg::Arg::{self, *};
use super::arg::Signature;
use super::printer::*;
use super::times;

const O_TMPFILE_BIT: u64 = 0o20000000;
const OPEN_FLAGS: Names = names![
    O_CREAT,
    O_EXCL,
    O_NOCTTY,
    O_TRUNC,
    O_APPEND,
    O_NONBLOCK,
    O_SYNC,
    O_DSYNC,
    O_DIRECT,
    O_LARGEFILE = if cfg!(target_arch = "aarch64") { 0o400000 } else { 0o100000 },
    O_NOFOLLOW,
    O_NOATIME,
    O_CLOEXEC,
    O_PATH,
    O_TMPFILE,
    O_DIRECTORY,
    FASYNC = 0o20000,
];
const AT_FLAGS: Names = names![AT_SYMLINK_NOFOLLOW, AT_REMOVEDIR, AT_SYMLINK_FOLLOW, AT_NO_AUTOMOUNT, AT_EMPTY_PATH];
const ACCESS_AT_FLAGS: Names = names![AT_SYMLINK_NOFOLLOW, AT_EACCESS, AT_EMPTY_PATH];
const ACCESS: Arg = Flags(names![F_OK, R_OK, W_OK, X_OK]);
const MODE: Arg = In(|p, mode| put!(p, "0{:02o}", mode as u16));
const OPEN: Arg = In(open_flags);
const STAT: Arg = Out(stat);
const FILE_TYPES: Names = names![S_IFREG, S_IFSOCK, S_IFIFO, S_IFLNK, S_IFDIR, S_IFBLK, S_IFCHR];
const WHENCE: Names = names![SEEK_SET, SEEK_CUR, SEEK_END, SEEK_DATA, SEEK_HOLE];
const ADVICE: Names = names![
    POSIX_FADV_NORMAL,
    POSIX_FADV_RANDOM,
    POSIX_FADV_SEQUENTIAL,
    POSIX_FADV_WILLNEED,
    POSIX_FADV_DONTNEED,
    POSIX_FADV_NOREUSE,
];
const STATX_MASK: Names = names![
    STATX_ALL = 0xfff,
    STATX_BASIC_STATS = 0x7ff,
    STATX_TYPE = 1,
    STATX_MODE = 2,
    STATX_NLINK = 4,
    STATX_UID = 8,
    STATX_GID = 0x10,
    STATX_ATIME = 0x20,
    STATX_MTIME = 0x40,
    STATX_CTIME = 0x80,
    STATX_INO = 0x100,
    STATX_SIZE = 0x200,
    STATX_BLOCKS = 0x400,
    STATX_BTIME = 0x800,
    STATX_MNT_ID = 0x1000,
];
const FCNTL: Arg = Choice(names![
    F_DUPFD,
    F_GETFD,
    F_SETFD,
    F_GETFL,
    F_SETFL,
    F_GETLK,
    F_SETLK,
    F_SETLKW,
    F_SETOWN = 8,
    F_GETOWN = 9,
    F_SETSIG = 10,
    F_SETOWN_EX = 15,
    F_OFD_GETLK = 36,
    F_OFD_SETLK = 37,
    F_OFD_SETLKW = 38,
    F_DUPFD_CLOEXEC,
    F_SETPIPE_SZ,
    F_GETPIPE_SZ,
    F_ADD_SEALS,
    F_GET_SEALS,
]);
const IOCTL: Arg = Choice(names![
    TCGETS, TCSETS, TCSETSW, TCSETSF, TIOCSCTTY, TIOCGPGRP, TIOCSPGRP, TIOCGWINSZ, TIOCSWINSZ, FIONREAD, FIONBIO,
    FIONCLEX, FIOCLEX,
]);
const VECTORS_IN: Arg = In(|p, address| vectors(p, address, p.argument(1), u64::MAX));
const VECTORS_OUT: Arg = Out(|p, address| vectors(p, address, p.argument(1), p.result as u64));
const TARGET: Arg = In(|p, address| p.string(address, libc::PATH_MAX as usize - 1));
const TIMES: Arg = In(|p, address| p.array(address, 2, times::time_fields));

pub fn signature(name: &str, args: &[u64; 6]) -> Option<Signature> {
    let creates = |flags: u64| flags & (libc::O_CREAT as u64 | O_TMPFILE_BIT) != 0;
    Some(match name {
        "read" => &[Fd, Out(buffer_out), Size],
        "write" => &[Fd, In(buffer_in), Size],
        "pread64" => &[Fd, Out(buffer_out), Size, Long],
        "pwrite64" => &[Fd, In(buffer_in), Size, Long],
        "readv" => &[Fd, VECTORS_OUT, Int],
        "writev" => &[Fd, VECTORS_IN, Int],
        "preadv" | "preadv2" => &[Fd, VECTORS_OUT, Int, Long],
        "pwritev" | "pwritev2" => &[Fd, VECTORS_IN, Int, Long],
        "open" if creates(args[1]) => &[Path, OPEN, MODE],
        "open" => &[Path, OPEN],
        "openat" if creates(args[2]) => &[Folder, Path, OPEN, MODE],
        "openat" => &[Folder, Path, OPEN],
        "openat2" => &[Folder, Path, Pointer, Size],
        "close" | "fsync" | "fdatasync" | "syncfs" | "fchdir" | "dup" => &[Fd],
        "close_range" => &[Size, Size, Flags(names![CLOSE_RANGE_UNSHARE = 2, CLOSE_RANGE_CLOEXEC = 4])],
        "dup2" => &[Fd, Int],
        "dup3" => &[Fd, Int, Flags(OPEN_FLAGS)],
        "pipe" => &[Out(descriptor_pair)],
        "pipe2" => &[Out(descriptor_pair), Flags(OPEN_FLAGS)],
        "stat" | "lstat" => &[Path, STAT],
        "fstat" => &[Fd, STAT],
        "newfstatat" => &[Folder, Path, STAT, Flags(AT_FLAGS)],
        "statx" => &[Folder, Path, In(statx_flags), Flags(STATX_MASK), Out(statx)],
        "statfs" => &[Path, Pointer],
        "fstatfs" => &[Fd, Pointer],
        "access" => &[Path, ACCESS],
        "faccessat" => &[Folder, Path, ACCESS],
        "faccessat2" => &[Folder, Path, ACCESS, Flags(ACCESS_AT_FLAGS)],
        "lseek" => &[Fd, Long, Choice(WHENCE)],
        "getdents64" => &[Fd, Out(entries), Size],
        "getcwd" => &[Out(|p, address| p.string(address, libc::PATH_MAX as usize)), Size],
        "readlink" => &[Path, Out(buffer_out), Size],
        "readlinkat" => &[Folder, Path, Out(buffer_out), Size],
        "chdir" | "chroot" | "rmdir" | "unlink" => &[Path],
        "unlinkat" => &[Folder, Path, Flags(AT_FLAGS)],
        "mkdir" | "chmod" | "creat" => &[Path, MODE],
        "mkdirat" | "fchmodat" => &[Folder, Path, MODE],
        "fchmodat2" => &[Folder, Path, MODE, Flags(AT_FLAGS)],
        "mknodat" => &[Folder, Path, In(file_mode)],
        "fchmod" => &[Fd, MODE],
        "umask" => &[MODE],
        "chown" | "lchown" => &[Path, Int, Int],
        "fchown" => &[Fd, Int, Int],
        "fchownat" => &[Folder, Path, Int, Int, Flags(AT_FLAGS)],
        "rename" | "link" => &[Path, Path],
        "renameat" => &[Folder, Path, Folder, Path],
        "renameat2" => &[Folder, Path, Folder, Path, Flags(names![RENAME_NOREPLACE = 1, RENAME_EXCHANGE = 2])],
        "linkat" => &[Folder, Path, Folder, Path, Flags(AT_FLAGS)],
        "symlink" => &[TARGET, Path],
        "symlinkat" => &[TARGET, Folder, Path],
        "truncate" => &[Path, Size],
        "ftruncate" => &[Fd, Size],
        "fallocate" => &[Fd, Flags(names![FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE]), Long, Long],
        "fadvise64" => &[Fd, Long, Size, Choice(ADVICE)],
        "utimensat" => &[Folder, Path, TIMES, Flags(AT_FLAGS)],
        "flock" => &[Fd, Flags(names![LOCK_SH, LOCK_EX, LOCK_NB, LOCK_UN])],
        "sendfile" => &[Fd, Fd, In(long_at), Size],
        "copy_file_range" | "splice" => &[Fd, In(long_at), Fd, In(long_at), Size, Hex],
        "getxattr" | "lgetxattr" => &[Path, In(short_string), Out(buffer_out), Size],
        "fgetxattr" => &[Fd, In(short_string), Out(buffer_out), Size],
        "inotify_add_watch" => &[Fd, Path, Hex],
        "memfd_create" => &[TARGET, Flags(names![MFD_CLOEXEC = 1, MFD_ALLOW_SEALING = 2])],
        "getrandom" => &[Out(random_bytes), Size, Flags(names![GRND_NONBLOCK = 1, GRND_RANDOM = 2])],
        "fcntl" => fcntl(args[1] as i32),
        "ioctl" => ioctl(args[1] as u32 as _),
        _ => return None,
    })
}

fn fcntl(command: i32) -> Signature {
    match command {
        libc::F_GETFD | libc::F_GETFL | libc::F_GETPIPE_SZ | libc::F_GET_SEALS => &[Fd, FCNTL],
        libc::F_SETFD => &[Fd, FCNTL, Flags(names![FD_CLOEXEC])],
        libc::F_SETFL => &[Fd, FCNTL, OPEN],
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC | libc::F_SETPIPE_SZ => &[Fd, FCNTL, Int],
        libc::F_SETLK | libc::F_SETLKW => &[Fd, FCNTL, In(lock)],
        _ => &[Fd, FCNTL, Hex],
    }
}

fn ioctl(request: libc::Ioctl) -> Signature {
    match request {
        libc::FIONREAD | libc::TIOCGPGRP => &[Fd, IOCTL, Out(int_at)],
        libc::FIONBIO | libc::TIOCSPGRP => &[Fd, IOCTL, In(int_at)],
        libc::FIOCLEX | libc::FIONCLEX => &[Fd, IOCTL],
        _ => &[Fd, IOCTL, Hex],
    }
}

fn open_flags(p: &mut Printer<'_>, flags: u64) {
    p.choice(flags & 3, names![O_RDONLY, O_WRONLY, O_RDWR]);
    p.more_flags(u64::from(flags as u32 & !3), OPEN_FLAGS);
}

fn file_mode(p: &mut Printer<'_>, mode: u64) {
    let kind = mode & u64::from(libc::S_IFMT);
    if kind != 0 {
        p.choice(kind, FILE_TYPES);
        p.more_flags(mode & 0o7000, names![S_ISUID, S_ISGID, S_ISVTX]);
        p.text("|");
    }
    put!(p, "0{:02o}", mode & 0o777);
}

fn stat(p: &mut Printer<'_>, address: u64) {
    p.structure::<{ size_of::<libc::stat>() }>(address, |p, stat| {
        let (mode, device) =
            (stat.unsigned(offset_of!(libc::stat, st_mode)), stat.word(offset_of!(libc::stat, st_rdev)));
        p.text("{st_mode=");
        file_mode(p, mode);
        if matches!(mode as u32 & libc::S_IFMT, libc::S_IFCHR | libc::S_IFBLK) {
            p.text(", st_rdev=makedev(");
            p.hex(libc::major(device).into());
            p.text(", ");
            p.hex(libc::minor(device).into());
            p.text("), ...}");
        } else {
            put!(p, ", st_size={}, ...}}", stat.word(offset_of!(libc::stat, st_size)));
        }
    });
}

fn statx_flags(p: &mut Printer<'_>, flags: u64) {
    const SYNC: u64 = 0x6000;
    p.choice(
        flags & SYNC,
        names![AT_STATX_SYNC_AS_STAT = 0, AT_STATX_FORCE_SYNC = 0x2000, AT_STATX_DONT_SYNC = 0x4000],
    );
    p.more_flags(u64::from(flags as u32) & !SYNC, AT_FLAGS);
}

fn statx(p: &mut Printer<'_>, address: u64) {
    p.structure::<48>(address, |p, stat| {
        p.text("{stx_mask=");
        p.flags(stat.unsigned(0), STATX_MASK);
        p.text(", stx_attributes=");
        p.flags(stat.word(8), names![STATX_ATTR_MOUNT_ROOT = 0x2000]);
        p.text(", stx_mode=");
        file_mode(p, stat.short(28));
        put!(p, ", stx_size={}, ...}}", stat.word(40));
    });
}

fn entries(p: &mut Printer<'_>, address: u64) {
    const LENGTH_AT: usize = 16;
    let (mut offset, mut count, mut chunk) = (0, 0, Fields([0; 4096]));
    while offset < p.result as usize {
        let wanted = (p.result as usize - offset).min(chunk.0.len());
        let (read, mut within) = (p.read_into(address.wrapping_add(offset as u64), &mut chunk.0[..wanted]), 0);
        while within + LENGTH_AT + 2 <= read && chunk.short(within + LENGTH_AT) > 0 {
            (within, count) = (within + chunk.short(within + LENGTH_AT) as usize, count + 1);
        }
        if within == 0 {
            return p.pointer(address);
        }
        offset += within;
    }
    put!(p, "{address:#x} /* {count} entries */");
}

fn lock(p: &mut Printer<'_>, address: u64) {
    p.structure::<24>(address, |p, lock| {
        p.text("{l_type=");
        p.choice(lock.short(0), names![F_RDLCK, F_WRLCK, F_UNLCK]);
        p.text(", l_whence=");
        p.choice(lock.short(2), WHENCE);
        put!(p, ", l_start={}, l_len={}}}", lock.word(8) as i64, lock.word(16) as i64);
    });
}

fn random_bytes(p: &mut Printer<'_>, address: u64) {
    let mut bytes = [0; 256];
    let shown = (p.result as usize).min(p.string_limit).min(bytes.len());
    let read = p.read_into(address, &mut bytes[..shown]);
    p.text("\"");
    bytes[..read].iter().for_each(|byte| put!(p, "\\x{byte:02x}"));
    p.text(if read < p.result as usize { "\"..." } else { "\"" });
}
