/* args: -q
 * stdout: script_name_and_characters.d
 * stdout: -1 78 6162 63 39 8 6162636465666768
 */
BEGIN { printf("%s\n", $0); }
BEGIN { printf("%d %d %x %d %d %d %x\n", '\377', '\x4E', 'ab', '\?', '\'', '\010', 'abcdefgh'); exit(0); }
