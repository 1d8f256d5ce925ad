/* args: -q
 * status: 3
 */
BEGIN { exit(1); exit(2); }
END { exit(3); }
