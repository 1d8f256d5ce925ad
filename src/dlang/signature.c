/* One row for each built-in name. The checker has code only for what a row cannot say. */
#include "dlang/signature.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "abi/programs.h"

static const struct signature signatures[] = {
    {"caller", BUILTIN_CALLER, CLASS_VARIABLE, 'u'},
    {"cpu", BUILTIN_CPU, CLASS_VARIABLE, 'i'},
    {"curthread", BUILTIN_CURTHREAD, CLASS_VARIABLE, 't'},
    {"epid", BUILTIN_EPID, CLASS_VARIABLE, 'w'},
    {"errno", BUILTIN_ERRNO, CLASS_VARIABLE, 'i'},
    {"execname", BUILTIN_EXECNAME, CLASS_VARIABLE, 's'},
    {"gid", BUILTIN_GID, CLASS_VARIABLE, 'w'},
    {"id", BUILTIN_ID, CLASS_VARIABLE, 'w'},
    {"ipl", BUILTIN_IPL, CLASS_VARIABLE, 'w'},
    {"pid", BUILTIN_PID, CLASS_VARIABLE, 'P'},
    {"ppid", BUILTIN_PPID, CLASS_VARIABLE, 'P'},
    {"probefunc", BUILTIN_PROBEFUNC, CLASS_VARIABLE, 's'},
    {"probemod", BUILTIN_PROBEMOD, CLASS_VARIABLE, 's'},
    {"probename", BUILTIN_PROBENAME, CLASS_VARIABLE, 's'},
    {"probeprov", BUILTIN_PROBEPROV, CLASS_VARIABLE, 's'},
    {"stackdepth", BUILTIN_STACKDEPTH, CLASS_VARIABLE, 'w'},
    {"tid", BUILTIN_TID, CLASS_VARIABLE, 'P'},
    {"timestamp", BUILTIN_TIMESTAMP, CLASS_VARIABLE, 'q'},
    {"ucaller", BUILTIN_UCALLER, CLASS_VARIABLE, 'q'},
    {"uid", BUILTIN_UID, CLASS_VARIABLE, 'w'},
    {"uregs", BUILTIN_UREGS, CLASS_VARIABLE, 'q'},
    {"ustackdepth", BUILTIN_USTACKDEPTH, CLASS_VARIABLE, 'w'},
    {"vtimestamp", BUILTIN_VTIMESTAMP, CLASS_VARIABLE, 'q'},
    {"walltimestamp", BUILTIN_WALLTIMESTAMP, CLASS_VARIABLE, 'l'},

    {"alloca", BUILTIN_ALLOCA, CLASS_SUBROUTINE, 'p', "z"},
    {"basename", BUILTIN_BASENAME, CLASS_SUBROUTINE, 's', "s"},
    {"bcopy", BUILTIN_BCOPY, CLASS_SUBROUTINE, 'v', "ppz"},
    {"cleanpath", BUILTIN_CLEANPATH, CLASS_SUBROUTINE, 's', "s"},
    {"copyin", BUILTIN_COPYIN, CLASS_SUBROUTINE, 'p', "uz"},
    {"copyinstr", BUILTIN_COPYINSTR, CLASS_SUBROUTINE, 's', "u|z"},
    {"copyinto", BUILTIN_COPYINTO, CLASS_SUBROUTINE, 'v', "uzp"},
    {"copyout", BUILTIN_COPYOUT, CLASS_SUBROUTINE, 'v', "puz", SIGNATURE_DESTRUCTIVE},
    {"copyoutstr", BUILTIN_COPYOUTSTR, CLASS_SUBROUTINE, 'v', "suz", SIGNATURE_DESTRUCTIVE},
    {"dirname", BUILTIN_DIRNAME, CLASS_SUBROUTINE, 's', "s"},
    {"foldpath", BUILTIN_FOLDPATH, CLASS_SUBROUTINE, 's', "s"},
    {"foldsql", BUILTIN_FOLDSQL, CLASS_SUBROUTINE, 's', "s"},
    {"foldurl", BUILTIN_FOLDURL, CLASS_SUBROUTINE, 's', "s"},
    {"getmajor", BUILTIN_GETMAJOR, CLASS_SUBROUTINE, 'i', "w"},
    {"getminor", BUILTIN_GETMINOR, CLASS_SUBROUTINE, 'i', "w"},
    {"htonl", BUILTIN_HTONL, CLASS_SUBROUTINE, 'w', "w"},
    {"htonll", BUILTIN_HTONLL, CLASS_SUBROUTINE, 'q', "q"},
    {"htons", BUILTIN_HTONS, CLASS_SUBROUTINE, 'h', "h"},
    {"index", BUILTIN_INDEX, CLASS_SUBROUTINE, 'i', "ss|i"},
    {"inet_ntoa", BUILTIN_INET_NTOA, CLASS_SUBROUTINE, 's', "p"},
    {"inet_ntoa6", BUILTIN_INET_NTOA6, CLASS_SUBROUTINE, 's', "6|i"},
    {"inet_ntop", BUILTIN_INET_NTOP, CLASS_SUBROUTINE, 's', "ip"},
    {"link_ntop", BUILTIN_LINK_NTOP, CLASS_SUBROUTINE, 's', "ip"},
    {"lltostr", BUILTIN_LLTOSTR, CLASS_SUBROUTINE, 's', "l|i"},
    {"ntohl", BUILTIN_HTONL, CLASS_SUBROUTINE, 'w', "w"},
    {"ntohll", BUILTIN_HTONLL, CLASS_SUBROUTINE, 'q', "q"},
    {"ntohs", BUILTIN_HTONS, CLASS_SUBROUTINE, 'h', "h"},
    {"progenyof", BUILTIN_PROGENYOF, CLASS_SUBROUTINE, 'i', "P"},
    {"rand", BUILTIN_RAND, CLASS_SUBROUTINE, 'i', ""},
    {"rindex", BUILTIN_RINDEX, CLASS_SUBROUTINE, 'i', "ss|i"},
    {"speculation", BUILTIN_SPECULATION, CLASS_SUBROUTINE, 'i', ""},
    {"strchr", BUILTIN_STRCHR, CLASS_SUBROUTINE, 's', "sc"},
    {"strjoin", BUILTIN_STRJOIN, CLASS_SUBROUTINE, 's', "ss"},
    {"strlen", BUILTIN_STRLEN, CLASS_SUBROUTINE, 'z', "s"},
    {"strrchr", BUILTIN_STRRCHR, CLASS_SUBROUTINE, 's', "sc"},
    {"strstr", BUILTIN_STRSTR, CLASS_SUBROUTINE, 's', "ss"},
    {"strtok", BUILTIN_STRTOK, CLASS_SUBROUTINE, 's', "ss"},
    {"strtoll", BUILTIN_STRTOLL, CLASS_SUBROUTINE, 'l', "s|i"},
    {"substr", BUILTIN_SUBSTR, CLASS_SUBROUTINE, 's', "si|i"},
    {"textof", BUILTIN_TEXTOF, CLASS_SUBROUTINE, 's', "*"},
    {"tolower", BUILTIN_TOLOWER, CLASS_SUBROUTINE, 's', "s"},
    {"toupper", BUILTIN_TOUPPER, CLASS_SUBROUTINE, 's', "s"},
    {"(routine)", BUILTIN_EXTRA, CLASS_SUBROUTINE, 'q', "."},

    {"stack", BUILTIN_STACK, CLASS_TRACED_VALUE, 'k', "|l"},
    {"ustack", BUILTIN_USTACK, CLASS_TRACED_VALUE, 'K', "|ll"},
    {"jstack", BUILTIN_USTACK, CLASS_TRACED_VALUE, 'K', "|ll"},
    {"sym", BUILTIN_SYM, CLASS_TRACED_VALUE, 'y', "u"},
    {"func", BUILTIN_SYM, CLASS_TRACED_VALUE, 'y', "u"},
    {"mod", BUILTIN_MOD, CLASS_TRACED_VALUE, 'm', "u"},
    {"usym", BUILTIN_USYM, CLASS_TRACED_VALUE, 'Y', "u"},
    {"ufunc", BUILTIN_USYM, CLASS_TRACED_VALUE, 'Y', "u"},
    {"umod", BUILTIN_UMOD, CLASS_TRACED_VALUE, 'M', "u"},
    {"uaddr", BUILTIN_UADDR, CLASS_TRACED_VALUE, 'A', "u"},

    {"breakpoint", BUILTIN_BREAKPOINT, CLASS_ACTION, 'v', "", SIGNATURE_DESTRUCTIVE},
    {"chill", BUILTIN_CHILL, CLASS_ACTION, 'v', "l", SIGNATURE_DESTRUCTIVE},
    {"clear", BUILTIN_CLEAR, CLASS_ACTION, 'v', "*", SIGNATURE_RECORDS},
    {"commit", BUILTIN_COMMIT, CLASS_ACTION, 'v', "i", SIGNATURE_RECORDS},
    {"denormalize", BUILTIN_DENORMALIZE, CLASS_ACTION, 'v', "*", SIGNATURE_RECORDS},
    {"discard", BUILTIN_DISCARD, CLASS_ACTION, 'v', "i", SIGNATURE_RECORDS},
    {"exit", BUILTIN_EXIT, CLASS_ACTION, 'v', "i", SIGNATURE_RECORDS},
    {"freopen", BUILTIN_FREOPEN, CLASS_ACTION, 'v', "s.",
     SIGNATURE_RECORDS | SIGNATURE_DESTRUCTIVE},
    {"ftruncate", BUILTIN_FTRUNCATE, CLASS_ACTION, 'v', "", SIGNATURE_RECORDS},
    {"normalize", BUILTIN_NORMALIZE, CLASS_ACTION, 'v', "*l", SIGNATURE_RECORDS},
    {"panic", BUILTIN_PANIC, CLASS_ACTION, 'v', "", SIGNATURE_DESTRUCTIVE},
    {"print", BUILTIN_PRINT, CLASS_ACTION, 'v', "*", SIGNATURE_RECORDS},
    {"printa", BUILTIN_PRINTA, CLASS_ACTION, 'v', "*.", SIGNATURE_RECORDS},
    {"printf", BUILTIN_PRINTF, CLASS_ACTION, 'v', "s.", SIGNATURE_RECORDS},
    {"raise", BUILTIN_RAISE, CLASS_ACTION, 'v', "i", SIGNATURE_DESTRUCTIVE},
    {"setopt", BUILTIN_SETOPT, CLASS_ACTION, 'v', "s|s", SIGNATURE_RECORDS},
    {"speculate", BUILTIN_SPECULATE, CLASS_ACTION, 'v', "i"},
    {"stop", BUILTIN_STOP, CLASS_ACTION, 'v', "", SIGNATURE_DESTRUCTIVE},
    {"system", BUILTIN_SYSTEM, CLASS_ACTION, 'v', "s.", SIGNATURE_RECORDS | SIGNATURE_DESTRUCTIVE},
    {"trace", BUILTIN_TRACE, CLASS_ACTION, 'v', "*", SIGNATURE_RECORDS},
    {"tracemem", BUILTIN_TRACEMEM, CLASS_ACTION, 'v', "*l|z", SIGNATURE_RECORDS},
    {"trunc", BUILTIN_TRUNC, CLASS_ACTION, 'v', "*|l", SIGNATURE_RECORDS},

    {"avg", BUILTIN_AVG, CLASS_AGGREGATING, 'v', "*"},
    {"count", BUILTIN_COUNT, CLASS_AGGREGATING, 'v', ""},
    {"llquantize", BUILTIN_LLQUANTIZE, CLASS_AGGREGATING, 'v', "*llll|l"},
    {"lquantize", BUILTIN_LQUANTIZE, CLASS_AGGREGATING, 'v', "*ll|ll"},
    {"max", BUILTIN_MAX, CLASS_AGGREGATING, 'v', "*"},
    {"min", BUILTIN_MIN, CLASS_AGGREGATING, 'v', "*"},
    {"quantize", BUILTIN_QUANTIZE, CLASS_AGGREGATING, 'v', "*|l"},
    {"stddev", BUILTIN_STDDEV, CLASS_AGGREGATING, 'v', "*"},
    {"sum", BUILTIN_SUM, CLASS_AGGREGATING, 'v', "*"},
};

const struct signature *signature_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (signatures[i].name[0] == name[0] && string_equals(signatures[i].name, name))
            return &signatures[i];
    }
    return NULL;
}

const struct signature *signature_of(enum builtin_id id)
{
    size_t i = 0;

    while (i < COUNT_OF(signatures) - 1 && signatures[i].id != id)
        i++;
    assert(signatures[i].id == id);
    return &signatures[i];
}

const char *builtin_name(enum builtin_id id)
{
    return signature_of(id)->name;
}

bool builtin_is_action(enum builtin_id id)
{
    return signature_of(id)->class == CLASS_ACTION;
}

int signature_argument_number(const char *name)
{
    if (!string_starts_with(name, "arg"))
        return -1;

    const char *digits = name + strlen("arg");
    unsigned long number = strtoul(digits, NULL, 10);

    if (!*digits || digits[strspn(digits, "0123456789")] || (digits[0] == '0' && digits[1]))
        return -1;
    return number < PROBE_ARGUMENT_COUNT ? (int)number : -1;
}

bool signature_names_value(const char *name)
{
    const struct signature *signature = signature_find(name);

    return (signature && signature->class == CLASS_VARIABLE) || string_equals(name, "args") ||
           string_equals(name, "NULL") || signature_argument_number(name) >= 0;
}

void signature_suggest(const char *name, bool is_call, struct nearest *out)
{
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if ((signatures[i].class != CLASS_VARIABLE) == is_call && signatures[i].id != BUILTIN_EXTRA)
            nearest_offer(out, name, signatures[i].name, NULL);
    }
}
