/* args: -q
 * stdout: unnamed 0
 * stdout: first 5
 */
BEGIN /names[1, "a"] == NULL/ { label = "unnamed"; }
BEGIN { printf("%s %d\n", label, self->counts[2]); }
BEGIN { names[1, "a"] = "first"; self->counts[2]++; }
BEGIN { next = needs_next[0] + 5; }
BEGIN { needs_next[0] = next; printf("%s %d\n", names[1, "a"], needs_next[0]); exit(0); }
