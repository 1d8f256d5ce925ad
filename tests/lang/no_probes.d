/* status: 1
 * stderr: no probes specified
 */
int unused;
