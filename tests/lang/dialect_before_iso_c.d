/* args: -q -C -X s
 * stdout: K&R
 */
#ifdef __STDC__
BEGIN { printf("ISO\n"); exit(0); }
#else
BEGIN { printf("K&R\n"); exit(0); }
#endif
