/* The arguments of the io provider, from a block request. That of a wait probe is NULL. */

extern struct dentry *file_dentry_of_request(struct request *);
extern struct vfsmount *file_mount_of_dentry(struct dentry *);
extern struct file *file_of_direct_request(struct request *);
extern uint64_t file_offset_of_request(struct request *);

inline int B_BUSY = 0x0001;
inline int B_DONE = 0x0002;
inline int B_ERROR = 0x0004;
inline int B_PAGEIO = 0x0010;
inline int B_PHYS = 0x0020;
inline int B_READ = 0x0040;
inline int B_WRITE = 0x0100;
inline int B_ASYNC = 0x0400;

typedef struct bufinfo {
    int b_flags;
    size_t b_bcount;
    uintptr_t b_addr;
    uint64_t b_lblkno;
    uint64_t b_blkno;
    size_t b_resid;
    size_t b_bufsize;
    uintptr_t b_iodone;
    int b_error;
    dev_t b_edev;
} bufinfo_t;

/* The partition, where the kernel keeps statistics; else the whole disk. */
inline struct block_device *request_device[struct request *R] =
    R->part != NULL ? R->part : R->q->disk->part0;

inline int request_is_paged[struct request *R] =
    file_dentry_of_request(R) != NULL && file_of_direct_request(R) == NULL;

translator bufinfo_t < struct request *R > {
    b_flags = R == NULL ? 0 : (errno != 0 ? B_ERROR : 0) |
        (request_is_paged[R] ? B_PAGEIO : B_PHYS) |
        ((R->cmd_flags & 1) == 0 ? B_READ :
         R->cmd_flags & 1 << __REQ_SYNC ? B_WRITE : B_WRITE | B_ASYNC);
    b_bcount = R == NULL ? 0 : R->__data_len;
    b_addr = (uintptr_t)R;
    b_lblkno = R == NULL ? 0 : R->__sector - request_device[R]->bd_start_sect;
    b_blkno = R == NULL ? 0 : R->__sector;
    b_resid = R == NULL || errno == 0 ? 0 : R->__data_len;
    b_bufsize = R == NULL ? 0 : R->__data_len;
    b_iodone = R == NULL || R->bio == NULL ? 0 : (uintptr_t)R->bio->bi_end_io;
    b_error = errno;
    b_edev = R == NULL ? 0 : request_device[R]->bd_dev;
};

typedef struct devinfo {
    int dev_major;
    int dev_minor;
    int dev_instance;
    string dev_name;
    string dev_statname;
    string dev_pathname;
} devinfo_t;

translator devinfo_t < struct request *R > {
    dev_major = R == NULL ? 0 : getmajor(request_device[R]->bd_dev);
    dev_minor = R == NULL ? 0 : getminor(request_device[R]->bd_dev);
    dev_instance = R == NULL ? 0 : R->q->disk->first_minor;
    dev_name = R == NULL ? "<none>" : stringof(R->q->disk->disk_name);
    dev_statname = R == NULL ? "<none>" : stringof(request_device[R]->bd_device.kobj.name);
    dev_pathname = R == NULL ? "<none>" :
        strjoin("/dev/", stringof(request_device[R]->bd_device.kobj.name));
};

inline string dentry_path[struct dentry *D] =
    D == NULL ? "<none>" : stringof(file_path_name(file_mount_of_dentry(D), D));
inline string dentry_name[struct dentry *D] =
    D == NULL ? "<none>" : stringof((char *)D->d_name.name);
inline string dentry_file_system[struct dentry *D] =
    D == NULL ? "<none>" : stringof(D->d_sb->s_type->name);
inline string mount_path[struct vfsmount *M] =
    M == NULL ? "<none>" : stringof(file_path_name(M, M->mnt_root));

/* Metadata, swap and a journal have no file. */
translator fileinfo_t < struct request *R > {
    fi_name = dentry_name[file_dentry_of_request(R)];
    fi_dirname = file_dentry_of_request(R) == NULL ? "<none>" :
        dentry_path[file_dentry_of_request(R)->d_parent];
    fi_pathname = dentry_path[file_dentry_of_request(R)];
    fi_offset = request_is_paged[R] ? file_offset_of_request(R) : -1;
    fi_fs = dentry_file_system[file_dentry_of_request(R)];
    fi_mount = mount_path[file_mount_of_dentry(file_dentry_of_request(R))];
    fi_oflags = file_of_direct_request(R) == NULL ? 0 : file_of_direct_request(R)->f_flags;
};
