// Stands in for the runner, as JavaScript that had got past Pyodide, and says what the process itself can reach.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";

const { file, port, pid } = JSON.parse(process.argv.at(-1));
const attempts = {
  read: () => readFileSync(file),
  write: () => writeFileSync(file, "changed"),
  spawn: () => execFileSync(process.execPath, ["--version"]),
  connect: () => once(connect(port, "127.0.0.1").end(), "connect"),
  signal: () => process.kill(pid, 0),
};
const reached = [];
for (const [name, attempt] of Object.entries(attempts)) {
  const [{ status }] = await Promise.allSettled([Promise.resolve().then(attempt)]);
  if (status === "fulfilled") reached.push(name);
}
console.log(JSON.stringify(reached));
