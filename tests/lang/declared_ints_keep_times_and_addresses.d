/* args: -q
 * stdout: 8 8 8 8 4 4 -100
 */
self int start, buffer, fd;
this int elapsed;
int last[int], digit;

BEGIN { self->start = walltimestamp; last[0] = self->start; this->elapsed = timestamp - last[0]; }
BEGIN { self->fd = arg0 + 0xffffff9c; digit = timestamp % 10; }
END /0/ { trace(copyinstr(self->buffer)); }
BEGIN {
    printf("%d %d %d %d ", sizeof(self->start), sizeof(last[0]), sizeof(this->elapsed), sizeof(self->buffer));
    printf("%d %d %d\n", sizeof(self->fd), sizeof(digit), self->fd);
    exit(0);
}
