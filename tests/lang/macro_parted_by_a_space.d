/* status: 1
 * stderr: a space parts this $ from its macro
 */
pid $ target::malloc:entry { exit(0); }
