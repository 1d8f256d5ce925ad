#!/bin/bash
# What a busy machine runs: services that last, and WORKERS loops of compilers, scripts and short programs.
# Usage: busy_machine.sh WORKERS, in a folder that has programs in brief/.
programs=$(dirname "$0")/..
export HOME=$PWD GOCACHE=$PWD/go-cache GOPROXY=off

jobs=(
    "g++ -O2 -c $programs/stress/busy.cc -o \$own.o"
    "for each in brief/*; do \$each \$((RANDOM * 20)); done"
    "javac -d \$own.classes $programs/stress/Busy.java"
    "gcc -O2 -Dbrief_000=fresh_\$RANDOM $programs/stacks/brief.c -o \$own && ./\$own 100000000"
    "php $programs/profile/split.php 0.3"
    "clang++ -O2 -c $programs/stress/busy.cc -o \$own.o"
    "/usr/bin/python3 -m pydoc asyncio email.message"
    "(cd $programs/go && go build -buildvcs=false -ldflags=-buildid=\$RANDOM -o $PWD/\$own ./shop) && ./\$own spin"
    "node -e 'for (let i = 0; i < 3e5; i++) JSON.parse(JSON.stringify({i, text: String(i)}))'"
    "tar c /usr/include/linux | xz -1 | sha256sum"
    "timeout 20 chromium --headless --no-sandbox --user-data-dir=\$own.browser --dump-dom file://$programs/fleet/Compiler.java"
)

work() {
    for ((turn = $1 * 5; ; turn++)); do
        own=job_$1_$turn bash -c "${jobs[turn % ${#jobs[@]}]}"
        rm -rf "job_$1_$turn"*
    done
}

echo ready
exec > /dev/null 2>&1
java -XX:+UseSerialGC "$programs/fleet/Compiler.java" "$programs/stress/Busy.java" &
# shellcheck disable=SC2016
php -r 'for (;; usleep(200000)) for ($i = 0; $i < 20000; $i++) md5(json_encode(preg_split("/\d/", "a{$i}b")));' &
/usr/bin/python3 -c '
import ast, inspect, time
while not time.sleep(1): ast.unparse(ast.parse(inspect.getsource(ast)))' &
for ((worker = 0; worker < $1; worker++)); do
    work "$worker" &
done
wait
