// Answers each request with a digest of work that uses the JIT, the collector, the thread pool,
// a worker thread, a child process and a signal.
const { execFile } = require("child_process");
const crypto = require("crypto");
const { once } = require("events");
const http = require("http");
const { promisify } = require("util");
const { Worker, isMainThread, parentPort } = require("worker_threads");
const zlib = require("zlib");

function churn(count) {
  const rows = [];
  for (let i = 0; i < count; i++) {
    try {
      if (i % 97 === 0) throw new RangeError(`row ${i}`);
      rows.push({ key: ((i * 7919) % 1009).toString(36), root: Math.sqrt(i) });
    } catch (error) {
      rows.push({ key: error.message.replace(/\d+/g, (digits) => digits * 2), root: 0 });
    }
  }
  return JSON.stringify(rows.sort((a, b) => (a.key < b.key ? -1 : a.key > b.key ? 1 : 0)));
}

async function answer(worker) {
  const text = churn(1500);
  const signalled = once(process, "SIGUSR2");
  process.kill(process.pid, "SIGUSR2");
  worker.postMessage(1000);
  const parts = await Promise.all([
    once(worker, "message"),
    promisify(zlib.gzip)(text).then(promisify(zlib.gunzip)),
    promisify(crypto.pbkdf2)(text, "salt", 200, 32, "sha256"),
    promisify(execFile)("/bin/echo", ["child"]).then((child) => child.stdout),
    signalled,
  ]);
  return crypto.createHash("sha256").update(parts.join()).digest("hex");
}

if (isMainThread) {
  const worker = new Worker(__filename);
  process.on("SIGTERM", () => process.exit(0));
  http
    .createServer(async (_, response) => response.end(await answer(worker)))
    .listen(Number(process.argv[2]), "127.0.0.1");
} else {
  parentPort.on("message", (count) => parentPort.postMessage(churn(count)));
}
