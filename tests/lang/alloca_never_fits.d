/* args: -x scratchsize=64
 * status: 1
 * stderr: 65 bytes can never fit in the 64
 */
BEGIN { alloca(65); exit(0); }
