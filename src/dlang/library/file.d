/* Open files and their path names. */

extern char *file_path_name(struct vfsmount *, struct dentry *);
extern char *file_name_below(struct vfsmount *, struct dentry *, struct path *);
extern struct file *file_of_descriptor(int);

inline string d_path[struct path *P] = stringof(file_path_name(P->mnt, P->dentry));

inline string cwd = curthread->fs == NULL ? "<none>" : d_path[&curthread->fs->pwd];

/* As seen from outside any chroot. */
inline string root = curthread->fs == NULL ? "<none>" :
    stringof(file_name_below(curthread->fs->root.mnt, curthread->fs->root.dentry, NULL));

typedef struct fileinfo {
    string fi_name;
    string fi_dirname;
    string fi_pathname;
    int64_t fi_offset;
    string fi_fs;
    string fi_mount;
    int fi_oflags;
} fileinfo_t;

/* "socket:[1234]" and "pipe:[1234]", as in /proc. */
inline string file_kind[struct file *F] =
    F->f_inode->i_sb->s_magic == 0x534f434b ? "socket:[" : "pipe:[";
inline int file_is_unnamed[struct file *F] =
    F->f_inode->i_sb->s_magic == 0x534f434b || F->f_inode->i_sb->s_magic == 0x50495045;
inline string file_numbered_name[struct file *F] =
    strjoin(file_kind[F], strjoin(lltostr(F->f_inode->i_ino), "]"));

translator fileinfo_t < struct file *F > {
    fi_name = F == NULL ? "<none>" : file_is_unnamed[F] ? file_numbered_name[F] :
        stringof((char *)F->f_path.dentry->d_name.name);
    fi_dirname = F == NULL || file_is_unnamed[F] ? "<none>" :
        dirname(stringof(file_path_name(F->f_path.mnt, F->f_path.dentry)));
    fi_pathname = F == NULL ? "<none>" : file_is_unnamed[F] ? file_numbered_name[F] :
        stringof(file_path_name(F->f_path.mnt, F->f_path.dentry));
    fi_offset = F == NULL ? 0 : F->f_pos;
    fi_fs = F == NULL ? "<none>" : stringof(F->f_inode->i_sb->s_type->name);
    fi_mount = F == NULL || file_is_unnamed[F] ? "<none>" :
        stringof(file_path_name(F->f_path.mnt, F->f_path.mnt->mnt_root));
    fi_oflags = F == NULL ? 0 : F->f_flags;
};

inline fileinfo_t fds[int fd] = xlate <fileinfo_t> (file_of_descriptor(fd));

/* What an fsinfo probe is about. As in providers/kernel/file_information.bpf.c. */
struct file_operand {
    struct file *file;
    struct path *directory;
    char name[2048];
};

inline string file_operand_path[struct file_operand *O] =
    O->name[0] == '/' ? stringof(O->name) :
    cleanpath(strjoin(strjoin(d_path[O->directory], "/"), stringof(O->name)));

/* A file that is only named has not been looked up, so its file system is not known. */
translator fileinfo_t < struct file_operand *O > {
    fi_name = O->file ? xlate <fileinfo_t> (O->file).fi_name : basename(stringof(O->name));
    fi_dirname = O->file ? xlate <fileinfo_t> (O->file).fi_dirname : dirname(file_operand_path[O]);
    fi_pathname = O->file ? xlate <fileinfo_t> (O->file).fi_pathname : file_operand_path[O];
    fi_offset = O->file ? O->file->f_pos : -1;
    fi_fs = O->file ? xlate <fileinfo_t> (O->file).fi_fs : "<unknown>";
    fi_mount = O->file ? xlate <fileinfo_t> (O->file).fi_mount : "<unknown>";
    fi_oflags = O->file ? O->file->f_flags : 0;
};
