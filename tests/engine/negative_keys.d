/* args: -q
 * stdout:
 * stdout:    1                1
 * stdout:  254                1
 * stdout:
 * stdout:      1                1
 * stdout:  65534                1
 * stdout: 3 -3 .
 */
BEGIN {
    @bytes[(char)-2] = count(); @bytes[(char)1] = count();
    @shorts[(short)-2] = count(); @shorts[(short)1] = count();
    @ints[-3] = count(); @ints[3] = count();
    exit(0);
}
END { printa(@bytes); printa(@shorts); printa("%d ", @ints); printf(".\n"); }
