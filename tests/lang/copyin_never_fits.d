/* status: 1
 * stderr: can never fit
 */
BEGIN { copyin(arg0, -1); exit(0); }
